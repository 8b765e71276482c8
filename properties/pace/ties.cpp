#include "assay/properties/pace/ties.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "assay/properties/engine/budget.h"

namespace assay::pace {
namespace {

constexpr double kFloatRoundoff = 0x1p-24;

// The entries first, first + step, and so on.
struct Run {
  int64_t at(int64_t i) const { return first + i * step; }

  int64_t first;
  int64_t step;
  int64_t count;
};

// Whether `code` is steps + zero_point, rounded and clamped, for some steps in [least, most].
bool may_round_to(double code, double least, double most, double zero_point, double lowest,
                  double highest) {
  return code >= std::clamp(std::ceil(least - 0.5) + zero_point, lowest, highest) &&
         code <= std::clamp(std::floor(most + 0.5) + zero_point, lowest, highest);
}

std::string entry_name(int64_t index, int64_t columns) {
  return columns == 1 ? fmt::format("channel {}", index)
                      : fmt::format("row {}, column {}", index / columns, index % columns);
}

template <class Code>
std::optional<Complaint> judge_codes(const Uncertain& x, const Run& run, const Code* codes,
                                     double scale, double zero_point, const Quantizer& q,
                                     int64_t columns) {
  for (int64_t i = 0; i < run.count; ++i) {
    const int64_t at = run.at(i);
    const double steps = x.exact(at) / scale;
    const double slack = x.allowance(at) / scale;
    if (may_round_to(codes[at], steps - slack, steps + slack, zero_point, q.smallest_code(),
                     q.largest_code())) {
      continue;
    }
    return Complaint{"codes", "holds a code that no tie explains",
                     fmt::format("{}: {}, for {:.6g} ± {:.2g}", entry_name(at, columns), codes[at],
                                 steps + zero_point, slack)};
  }
  return std::nullopt;
}

template <class Code>
std::optional<Complaint> judge_group(const Uncertain& x, const Run& run, const Code* codes,
                                     const GroupScale& stored, const Quantizer& q,
                                     int64_t columns) {
  double low = q.free_range ? INFINITY : 0;
  double high = -low;
  double slack = 0;
  for (int64_t i = 0; i < run.count; ++i) {
    if (!std::isfinite(static_cast<float>(x.exact(run.at(i))))) return std::nullopt;
    low = std::min(low, x.exact(run.at(i)));
    high = std::max(high, x.exact(run.at(i)));
    slack = std::max(slack, x.allowance(run.at(i)));
  }
  const bool affine = q.grid == Grid::affine;
  const double m = q.largest_code();
  const double scale = (affine ? high - low : std::max(high, -low)) / m;
  const auto from = [&] { return "the group from " + entry_name(run.first, columns); };
  if (!is_near_scale(stored.scale, scale - 2 * slack / m, scale + 2 * slack / m, q)) {
    return Complaint{"scales", "holds a scale that is more than one step off",
                     fmt::format("{}: {:.6g}, not {:.6g}", from(), stored.scale, scale)};
  }
  const double zero = affine ? -low / stored.scale : 0;
  const double zero_slack = affine ? slack / stored.scale : 0;
  if (!may_round_to(stored.zero_point, zero - zero_slack, zero + zero_slack, 0,
                    q.free_range ? -INFINITY : 0, q.free_range ? INFINITY : m)) {
    return Complaint{"zero_points", "holds a zero point that no tie explains",
                     fmt::format("{}: {}, for {:.6g}", from(), stored.zero_point, zero)};
  }
  return judge_codes(x, run, codes, stored.scale, stored.zero_point, q, columns);
}

// The rows' scales follow from the kernel's own columns' scales, and the codes from both.
std::optional<Complaint> judge_dsq(const Uncertain& x, const QuantizedState& stored,
                                   const StateShape& shape, const Quantizer& q) {
  const auto [rows, columns] = shape;
  const auto wrong_scale = [&](int64_t index, double exact) -> std::optional<Complaint> {
    if (is_near_scale(stored.scales[index], exact * (1 - 0x1p-18), exact * (1 + 0x1p-18), q))
      return std::nullopt;
    return Complaint{"scales", "holds a scale that is more than one step off",
                     fmt::format("{} {}: {:.6g}, not {:.6g}", index < rows ? "row" : "column",
                                 index < rows ? index : index - rows, stored.scales[index], exact)};
  };
  const float* const c = &stored.scales[rows];
  for (int64_t v = 0; v < columns; ++v) {
    double sum = 0;
    for (int64_t k = 0; k < rows; ++k) sum += std::abs(x.exact(k * columns + v));
    if (auto fault = wrong_scale(rows + v, std::sqrt(sum / static_cast<double>(rows))))
      return fault;
  }
  for (int64_t k = 0; k < rows; ++k) {
    double most = 0;
    for (int64_t v = 0; v < columns; ++v)
      most = std::max(most, std::abs(x.exact(k * columns + v)) / c[v]);
    if (auto fault = wrong_scale(k, most)) return fault;
    for (int64_t v = 0; v < columns; ++v) {
      const double step = static_cast<double>(stored.scales[k]) * c[v] / q.largest_code();
      if (auto fault =
              judge_codes(x, {k * columns + v, 1, 1}, stored.codes.data(), step, 0, q, columns))
        return fault;
    }
  }
  return std::nullopt;
}

std::optional<Complaint> judge_half_row(const Uncertain& x, const Run& run, const int16_t* codes) {
  for (int64_t i = 0; i < run.count; ++i) {
    double kept = 0;
    load_elements(DType::fp16, &codes[run.at(i)], 1, &kept);
    const double exact = round_to_fp16(static_cast<float>(x.exact(run.at(i))));
    if (kept == exact || std::isnan(exact)) continue;
    return Complaint{
        "codes", "holds a wrong fp16 number",
        fmt::format("{}: {:.6g}, not {:.6g}", entry_name(run.at(i), run.count), kept, exact)};
  }
  return std::nullopt;
}

template <class Number>
std::optional<int64_t> first_other(const std::vector<Number>& a, const std::vector<Number>& b) {
  const auto same = [](Number x, Number y) { return x == y || (std::isnan(x) && std::isnan(y)); };
  const auto found = std::ranges::mismatch(a, b, same).in1;
  return found == a.end() ? std::nullopt : std::optional(found - a.begin());
}

}  // namespace

Uncertain::Uncertain(std::vector<double> exact, int64_t columns, bool by_rows)
    : exact_(std::move(exact)),
      columns_(columns),
      by_rows_(by_rows),
      errors_(by_rows ? size() / columns : columns) {
  for (int64_t i = 0; i < size(); ++i)
    errors_[line_of(i)] = std::max(errors_[line_of(i)], kFloatRoundoff * std::abs(exact_[i]));
}

void Uncertain::add_model(const std::vector<double>& model) {
  for (int64_t i = 0; i < size(); ++i)
    errors_[line_of(i)] = std::max(errors_[line_of(i)], std::abs(model[i] - exact_[i]));
}

double Uncertain::allowance(int64_t index) const { return kBudgetLimit * errors_[line_of(index)]; }

bool Uncertain::is_finite() const {
  return std::ranges::all_of(exact_, [](double x) { return std::isfinite(static_cast<float>(x)); });
}

bool is_near_scale(float stored, double least, double most, const Quantizer& quantizer) {
  const auto step_at = [&](float scale) {
    return quantizer.fp32_scales ? std::ldexp(1.0, std::ilogb(scale) - 23)
                                 : std::ldexp(1.0, std::max(std::ilogb(scale) - 10, -24));
  };
  const float low = stored_scale(static_cast<float>(least), quantizer);
  const float high = stored_scale(static_cast<float>(most), quantizer);
  return stored > 0 && stored >= low - step_at(low) && stored <= high + step_at(high);
}

std::optional<Complaint> judge_state(const Uncertain& state, const QuantizedState& stored,
                                     const StateFormat& format, int64_t head) {
  const Quantizer q = format.of_head(head);
  const int64_t columns = format.shape.value_dim;
  if (q.grid == Grid::dsq)
    return state.is_finite() ? judge_dsq(state, stored, format.shape, q) : std::nullopt;
  const std::vector<int> row_bits = format.row_bits(head);
  for (int64_t group = 0; group < std::ssize(stored.scales); ++group) {
    const Run run = q.axis == Axis::key ? Run{group / columns * q.group * columns + group % columns,
                                              columns, q.group}
                                        : Run{group * q.group, 1, q.group};
    const int64_t row = run.first / columns;
    const Quantizer own = row_bits.empty() ? q : q.with_bits(row_bits[row]);
    auto fault = own.bits == kHalfRow
                     ? judge_half_row(state, {row * columns, 1, columns}, stored.codes.data())
                     : judge_group(state, run, stored.codes.data(),
                                   {stored.scales[group], stored.zero_points[group]}, own, columns);
    if (fault) return fault;
  }
  return std::nullopt;
}

std::optional<Complaint> judge_vector(const Uncertain& vector, const RoundedVector& stored,
                                      int bits, const std::string& name) {
  if (bits != kBf16Bits) {
    auto fault = judge_group(vector, {0, 1, vector.size()}, stored.codes.data(), {stored.scale, 0},
                             {.bits = bits}, 1);
    if (fault) fault->tensor = fault->tensor == "codes" ? name + "s" : name + "_scales";
    return fault;
  }
  for (int64_t i = 0; i < vector.size(); ++i) {
    const auto end = [&](double side) {
      return round_to_bf16(static_cast<float>(vector.exact(i) + side * vector.allowance(i)));
    };
    if (stored.codes[i] >= end(-1) && stored.codes[i] <= end(1)) continue;
    return Complaint{
        name + "s", "holds a bf16 number that no tie explains",
        fmt::format("channel {}: {:.6g}, for {:.6g}", i, stored.codes[i], vector.exact(i))};
  }
  return std::nullopt;
}

std::optional<Complaint> compare_states(const QuantizedState& expected,
                                        const QuantizedState& stored, const StateShape& shape) {
  const auto differs = [](const char* tensor, const std::string& place, double got, double wanted) {
    return Complaint{tensor, "is wrong where every bit is defined",
                     fmt::format("{}: {:.9g}, not {:.9g}", place, got, wanted)};
  };
  if (const auto i = first_other(expected.scales, stored.scales))
    return differs("scales", fmt::format("group {}", *i), stored.scales[*i], expected.scales[*i]);
  if (const auto i = first_other(expected.zero_points, stored.zero_points)) {
    return differs("zero_points", fmt::format("group {}", *i), stored.zero_points[*i],
                   expected.zero_points[*i]);
  }
  if (const auto i = first_other(expected.codes, stored.codes))
    return differs("codes", entry_name(*i, shape.value_dim), stored.codes[*i], expected.codes[*i]);
  return std::nullopt;
}

}  // namespace assay::pace
