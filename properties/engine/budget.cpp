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

double sum_of_squares(const std::vector<double>& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

double rms(const std::vector<double>& values) {
  return std::sqrt(sum_of_squares(values) / static_cast<double>(values.size()));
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
        {block, {}, {std::vector<double>(block.rows), std::vector<double>(block.columns)}});
  }
  parallel_for(std::ssize(entries_), [&](int64_t index) {
    entries_[index].signal = profile(entries_[index].block, nullptr);
  });
  // Where the truth is not finite, as in a neighbour full of NaN, any result will do.
  std::erase_if(entries_, [](const Entry& entry) {
    return std::ranges::max(entry.signal[0]) > std::sqrt(kEnormous);
  });
}

Budgets::Profile Budgets::profile(const Block& block, const Tensor* tensor) const {
  Profile result{std::vector<double>(block.rows), std::vector<double>(block.columns)};
  std::vector<double> expected(block.columns);
  std::vector<double> actual(block.columns);
  for (int64_t i = 0; i < block.rows; ++i) {
    truth_.read(block.first + i * block.row_stride, expected);
    if (tensor != nullptr) tensor->read(block.first + i * block.row_stride, actual);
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
    const Profile error = profile(entry.block, &model);
    entry.inconclusive |= rms(error[0]) > rms(entry.signal[0]) / 2 + underflow_;
    for (size_t axis = 0; axis < 2; ++axis) {
      std::ranges::transform(entry.model_error[axis], error[axis], entry.model_error[axis].begin(),
                             std::ranges::max);
    }
  });
}

void Budgets::classify_groups(std::set<int64_t>& present, std::set<int64_t>& inconclusive) const {
  for (const Entry& entry : entries_) {
    present.insert(entry.block.group);
    if (entry.inconclusive) inconclusive.insert(entry.block.group);
  }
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

Tensor Budgets::of_rows(const std::set<int64_t>& inconclusive) const {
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
    for (int64_t i = 0; i < block.rows; ++i) {
      const auto [budget, weak] = allowance(entry, 0, i);
      if (weak && inconclusive.contains(block.group)) continue;
      rows.set((block.first + i * block.row_stride) / columns, budget);
    }
  }
  return rows;
}

std::vector<Budgets::RowScores> Budgets::score_rows(const Tensor& result,
                                                    const std::set<int64_t>& inconclusive) const {
  std::vector<RowScores> scores(entries_.size());
  parallel_for(std::ssize(entries_), [&](int64_t index) {
    const Entry& entry = entries_[index];
    const Profile error = profile(entry.block, &result);
    scores[index].block = entry.block;
    for (int64_t i = 0; i < entry.block.rows; ++i) {
      const auto [budget, weak] = allowance(entry, 0, i);
      std::optional<double>& score = scores[index].budgets.emplace_back();
      if (!weak || !inconclusive.contains(entry.block.group)) score = bounded(error[0][i] / budget);
    }
  });
  return scores;
}

int64_t Budgets::furthest_element(const Block& block, size_t axis, int64_t index,
                                  const Tensor& result) const {
  const int64_t first = block.first + index * (axis == 0 ? block.row_stride : 1);
  const int64_t step = axis == 0 ? 1 : block.row_stride;
  const auto error = [&](int64_t at) { return bounded(result.get(at) - truth_.get(at)); };
  int64_t furthest = first;
  for (int64_t i = 1; i < (axis == 0 ? block.columns : block.rows); ++i) {
    if (error(first + i * step) > error(furthest)) furthest = first + i * step;
  }
  return furthest;
}

Budgets::Score Budgets::score(const Tensor& result, const std::set<int64_t>& inconclusive) const {
  std::vector<Profile> errors(entries_.size());
  parallel_for(std::ssize(entries_),
               [&](int64_t index) { errors[index] = profile(entries_[index].block, &result); });

  Score score;
  double error_squares = 0;
  double signal_squares = 0;
  for (size_t axis = 0; axis < 2; ++axis) {
    for (size_t at = 0; at < entries_.size(); ++at) {
      const Entry& entry = entries_[at];
      const bool conclusive = !inconclusive.contains(entry.block.group);
      if (axis == 0 && conclusive) {
        error_squares += sum_of_squares(errors[at][0]);
        signal_squares += sum_of_squares(entry.signal[0]);
      }
      for (int64_t i = 0; i < std::ssize(errors[at][axis]); ++i) {
        const auto [budget, weak] = allowance(entry, axis, i);
        if (weak && !conclusive) continue;
        const double ratio = bounded(errors[at][axis][i] / budget);
        score.worst = std::max(score.worst, ratio);
        if (ratio > kBudgetLimit && !score.first_failure) {
          score.first_failure = furthest_element(entry.block, axis, i, result);
        }
      }
    }
  }
  if (signal_squares > 0) score.relative_error = bounded(std::sqrt(error_squares / signal_squares));
  return score;
}

}  // namespace assay
