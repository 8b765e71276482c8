#include "assay/properties/engine/budget.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "assay/core/parallel.h"

namespace assay {
namespace {

constexpr int64_t kWindow = 16;
// Stands for an error that is not finite. Its square still is.
constexpr double kEnormous = 1e100;

double bounded(double x) { return std::abs(x) < kEnormous ? std::abs(x) : kEnormous; }

bool stands_for_non_finite(double rms) { return rms > std::sqrt(kEnormous); }

double rms(const std::vector<double>& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                   static_cast<double>(values.size()));
}

}  // namespace

Budgets::Budgets(Tensor truth, DType output_type, const std::vector<Block>& blocks,
                 double largest_input)
    : truth_(std::move(truth)),
      roundoff_(unit_roundoff(output_type)),
      underflow_(std::max(0x1p-126 * std::max(1.0, largest_input),
                          output_type == DType::fp16 ? 0x1p-25 : 0)) {
  for (const Block& block : blocks) {
    if (block.rows == 0 || block.columns == 0) continue;
    entries_.push_back(
        {.block = block,
         .model_error = {std::vector<double>(block.rows), std::vector<double>(block.columns)}});
  }
  parallel_for(std::ssize(entries_), [&](int64_t index) {
    Entry& entry = entries_[index];
    entry.signal = profile(entry, nullptr);
    if (stands_for_non_finite(rms(entry.signal[0])) && excuse_non_finite(entry, truth_)) {
      entry.signal = profile(entry, nullptr);
    }
  });
  // In a neighbour full of NaN there is nothing to judge.
  std::erase_if(entries_, [](const Entry& entry) {
    return !entry.excused.empty() && std::ranges::all_of(entry.excused, std::identity{});
  });
}

bool Budgets::excuse_non_finite(Entry& entry, const Tensor& tensor) {
  const Block& block = entry.block;
  entry.excused.resize(block.rows * block.columns);
  bool found = false;
  std::vector<double> row(block.columns);
  for (int64_t i = 0; i < block.rows; ++i) {
    tensor.read(block.first + i * block.row_stride, row);
    for (int64_t j = 0; j < block.columns; ++j) {
      if (std::isfinite(row[j]) || entry.excuses(i, j)) continue;
      entry.excused[i * block.columns + j] = true;
      found = true;
    }
  }
  return found;
}

Budgets::Profile Budgets::profile(const Entry& entry, const Tensor* tensor) const {
  const Block& block = entry.block;
  Profile result{std::vector<double>(block.rows), std::vector<double>(block.columns)};
  std::vector<double> expected(block.columns);
  std::vector<double> actual(block.columns);
  for (int64_t i = 0; i < block.rows; ++i) {
    truth_.read(block.first + i * block.row_stride, expected);
    if (tensor != nullptr) tensor->read(block.first + i * block.row_stride, actual);
    for (int64_t j = 0; j < std::ssize(entry.excused) / block.rows; ++j) {
      if (entry.excuses(i, j)) actual[j] = expected[j] = 0;
    }
    for (int64_t j = 0; j < block.columns; ++j) {
      actual[j] = bounded(tensor != nullptr ? actual[j] - expected[j] : expected[j]);
      result[1][j] += actual[j] * actual[j];
    }
    result[0][i] = rms(actual);
  }
  for (double& column : result[1]) column = std::sqrt(column / static_cast<double>(block.rows));
  return result;
}

void Budgets::add_model(const Tensor& model) {
  parallel_for(std::ssize(entries_), [&](int64_t index) {
    Entry& entry = entries_[index];
    Profile error = profile(entry, &model);
    if (stands_for_non_finite(rms(error[0])) && excuse_non_finite(entry, model)) {
      entry.model_overflows = true;
      entry.signal = profile(entry, nullptr);
      error = profile(entry, &model);
    }
    entry.worst_model = std::max(entry.worst_model, rms(error[0]));
    for (size_t axis = 0; axis < 2; ++axis) {
      std::ranges::transform(entry.model_error[axis], error[axis], entry.model_error[axis].begin(),
                             std::ranges::max);
    }
  });
}

Budgets::Allowance Budgets::allowance(const Entry& entry, size_t axis, int64_t index) const {
  const std::vector<double>& signal = entry.signal[axis];
  const std::vector<double>& error = entry.model_error[axis];
  const double floor = std::max(roundoff_ / 2 * signal[index], underflow_);
  double scaled = floor;
  double plain = floor;
  const int64_t end = std::min(index + kWindow + 1, std::ssize(signal));
  for (int64_t near = std::max<int64_t>(index - kWindow, 0); near < end; ++near) {
    const double shrink = signal[near] > signal[index] ? signal[index] / signal[near] : 1;
    scaled = std::max(scaled, error[near] * shrink);
    plain = std::max(plain, error[near]);
  }
  const bool weak = kBudgetLimit * scaled > signal[index] / 2 + kBudgetLimit * underflow_;
  return {weak ? plain : scaled, weak};
}

// Terms that cancel exactly leave fp64's roundoff, which is 2⁻²⁹ of what the models leave. Zeros
// are then the right answer, and no sign of a weak case.
bool Budgets::truth_vanishes(const Entry& entry) const {
  return rms(entry.signal[0]) <= 0x1p-20 * entry.worst_model + kBudgetLimit * underflow_;
}

std::vector<std::optional<double>> Budgets::ratios(const Entry& entry, size_t axis,
                                                   const Profile& error) const {
  // Errors that have swamped the signal may grow without bound, so 8 times a model's is no limit.
  const bool swamped = entry.worst_model > rms(entry.signal[0]) / 2 && !truth_vanishes(entry);
  std::vector<std::optional<double>> result(error[axis].size());
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    const auto [budget, weak] = allowance(entry, axis, i);
    if (weak && swamped && !stands_for_non_finite(error[axis][i])) continue;
    result[i] = bounded(error[axis][i] / budget);
  }
  return result;
}

Tensor Budgets::of_rows() const {
  Shape shape = truth_.shape();
  int64_t columns = 1;
  if (!shape.empty() && (entries_.empty() || entries_.front().block.columns == shape.back())) {
    columns = shape.back();
    shape.pop_back();
  }
  Tensor rows(DType::fp32, shape, std::vector<double>(element_count(shape), INFINITY));
  for (const Entry& entry : entries_) {
    const Block& block = entry.block;
    if (block.columns != columns) throw std::logic_error("a block's rows are not the last axis");
    const auto judged = ratios(entry, 0, entry.model_error);
    for (int64_t i = 0; i < block.rows; ++i) {
      bool whole = judged[i].has_value();
      for (int64_t j = 0; j < columns; ++j) whole = whole && !entry.excuses(i, j);
      if (!whole) continue;
      rows.set((block.first + i * block.row_stride) / columns, allowance(entry, 0, i).budget);
    }
  }
  return rows;
}

std::vector<Budgets::RowScores> Budgets::score_rows(const Tensor& result) const {
  std::vector<RowScores> scores(entries_.size());
  parallel_for(std::ssize(entries_), [&](int64_t index) {
    const Entry& entry = entries_[index];
    scores[index] = {entry.block, ratios(entry, 0, profile(entry, &result))};
  });
  return scores;
}

int64_t Budgets::furthest_element(const Entry& entry, size_t axis, int64_t index,
                                  const Tensor& result) const {
  const Block& block = entry.block;
  int64_t furthest = block.first;
  double most = -1;
  for (int64_t along = 0; along < (axis == 0 ? block.columns : block.rows); ++along) {
    const auto [i, j] = axis == 0 ? std::pair(index, along) : std::pair(along, index);
    const int64_t at = block.first + i * block.row_stride + j;
    const double error = bounded(result.get(at) - truth_.get(at));
    if (entry.excuses(i, j) || error <= most) continue;
    furthest = at;
    most = error;
  }
  return furthest;
}

Line Budgets::line_of(const Entry& entry, size_t axis, int64_t index, const Profile& error) const {
  const Block& block = entry.block;
  const bool is_row = axis == 0;
  return {.first = block.first + index * (is_row ? block.row_stride : 1),
          .count = is_row ? block.columns : block.rows,
          .stride = is_row ? 1 : block.row_stride,
          .error = error[axis][index],
          .budget = allowance(entry, axis, index).budget,
          .signal = entry.signal[axis][index]};
}

Budgets::BlockScore Budgets::score_block(const Entry& entry, const Tensor& result) const {
  const Profile error = profile(entry, &result);
  BlockScore score{.error = rms(error[0])};
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto judged = ratios(entry, axis, error);
    for (int64_t i = 0; i < std::ssize(judged); ++i) {
      if (judged[i] > score.worst) {
        score.worst = *judged[i];
        score.worst_line = line_of(entry, axis, i, error);
      }
      if (judged[i] > kBudgetLimit && !score.first_failure[axis]) score.first_failure[axis] = i;
    }
  }
  // Rows that start out accurate would tell zeros from the truth even where most of the block is
  // lost. So the limit is taken over the whole block, and no result that misses half of it is ok.
  std::vector<double> budgets(entry.block.rows);
  for (int64_t i = 0; i < entry.block.rows; ++i) budgets[i] = allowance(entry, 0, i).budget;
  const double signal = rms(entry.signal[0]);
  const bool rules_out_zeros = kBudgetLimit * rms(budgets) < signal && score.error < signal / 2;
  // Over so many elements no model is lucky.
  constexpr int64_t kLargeBlock = 1024;
  score.is_gross = entry.block.rows * entry.block.columns >= kLargeBlock &&
                   score.worst > kBudgetLimit &&
                   score.error > kBudgetLimit * kBudgetLimit * rms(budgets);
  score.conclusive = !entry.model_overflows && (rules_out_zeros || truth_vanishes(entry));
  return score;
}

Budgets::Score Budgets::score(const Tensor& result) const {
  std::vector<BlockScore> blocks(entries_.size());
  parallel_for(std::ssize(entries_),
               [&](int64_t index) { blocks[index] = score_block(entries_[index], result); });

  Score score;
  double error_squares = 0;
  double signal_squares = 0;
  for (size_t at = 0; at < blocks.size(); ++at) {
    const Entry& entry = entries_[at];
    const BlockScore& block = blocks[at];
    if (block.worst > score.worst) score.worst_line = block.worst_line;
    score.worst = std::max(score.worst, block.worst);
    score.any_conclusive |= block.conclusive;
    score.is_gross |= block.is_gross;
    if (!block.conclusive && !score.first_inconclusive)
      score.first_inconclusive = entry.block.first;
    if (block.worst <= kBudgetLimit && (!block.conclusive || truth_vanishes(entry))) continue;
    const auto rows = static_cast<double>(entry.block.rows);
    error_squares += rows * std::pow(block.error, 2);
    signal_squares += rows * std::pow(rms(entry.signal[0]), 2);
  }
  if (signal_squares > 0) score.relative_error = bounded(std::sqrt(error_squares / signal_squares));
  for (size_t axis = 0; axis < 2; ++axis) {
    for (size_t at = 0; at < blocks.size() && !score.first_failure; ++at) {
      if (const auto index = blocks[at].first_failure[axis]) {
        score.first_failure = furthest_element(entries_[at], axis, *index, result);
      }
    }
  }
  return score;
}

}  // namespace assay
