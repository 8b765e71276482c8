#include "assay/reference/precision.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "assay/core/error.h"
#include "assay/core/random.h"

namespace assay {
namespace {

constexpr std::array<std::string_view, 4> kClassNames{"fp32", "split", "tensor-core",
                                                      "narrow-state"};

constexpr float kHalfRoundoff = 0x1p-25F;

template <float (*Nearest)(float)>
void round_on_grid(std::span<float> values, float grid) {
  const float back = 1 / grid;
  for (float& value : values) {
    const float moved = Nearest(value * grid) * back;
    value = Nearest(value) == value ? value : moved;
  }
}

template <float (*Nearest)(float)>
float round_to_pair(float value) {
  const float high = Nearest(value);
  return high + Nearest(value - high);
}

}  // namespace

std::string_view name_of(PrecisionClass precision_class) {
  return kClassNames.at(static_cast<size_t>(precision_class));
}

PrecisionClass parse_precision_class(std::string_view name) {
  for (size_t i = 0; i < kClassNames.size(); ++i) {
    if (kClassNames[i] == name) return static_cast<PrecisionClass>(i);
  }
  reject("unknown precision '{}': use fp32, split, tensor-core or narrow-state", name);
}

// Steps of the golden ratio spread any number of grids evenly over an octave.
double grid_factor(int model) { return std::exp2(std::fmod(model * (std::numbers::phi - 1), 1.0)); }

Rounding::Rounding(PrecisionClass level, DType input_type, int model)
    : level_(level),
      input_type_(input_type),
      model_(model),
      grid_(static_cast<float>(grid_factor(model))),
      bias_((model + model / 2) % 2 == 0 ? 1 + 0x1p-22F : 1 - 0x1p-22F) {}

void Rounding::to_input_type(std::span<float> values) const {
  if (input_type_ == DType::bf16) round_on_grid<round_to_bf16>(values, grid_);
  if (input_type_ == DType::fp16) round_on_grid<round_to_fp16>(values, grid_);
}

void Rounding::matrix_operand(std::span<float> values) const {
  if (level_ == PrecisionClass::fp32) return;
  if (level_ == PrecisionClass::split) {
    if (input_type_ == DType::fp16) {
      round_on_grid<round_to_pair<round_to_fp16>>(values, grid_);
    } else {
      round_on_grid<round_to_pair<round_to_bf16>>(values, grid_);
    }
  } else if (size_of(input_type_) > 2) {
    round_on_grid<round_to_bits<11>>(values, grid_);
  } else {
    to_input_type(values);
  }
}

void Rounding::inverse_operand(std::span<float> values) const {
  if (level_ >= PrecisionClass::tensor_core && input_type_ == DType::bf16) {
    round_on_grid<round_to_bits<11>>(values, grid_);
  } else {
    matrix_operand(values);
  }
}

void Rounding::library_operand(std::span<float> values) const {
  matrix_operand(values);
  if (level_ != PrecisionClass::fp32) return;
  // One unit in the last place stands for the other orders. As in hardware, equal values get equal
  // errors.
  for (float& value : values) {
    const bool up = (Random(model_)[std::bit_cast<int32_t>(value)].bits() & 1U) != 0;
    value *= up ? 1 + 0x1p-23F : 1 - 0x1p-23F;
  }
}

void Rounding::stored(std::span<float> values) const {
  if (level_ == PrecisionClass::narrow_state) to_input_type(values);
}

std::vector<float> Rounding::before_quantizing(std::span<const double> x,
                                               std::span<const double> exact, size_t columns,
                                               int64_t occasion) const {
  // A model may be exact by luck, where a kernel is a few units in the last place off.
  constexpr double kLeast = 0x1p-21;
  std::vector<double> distances(columns);
  for (size_t i = 0; i < x.size(); ++i) {
    double& distance = distances[i % columns];
    distance = std::max({distance, 2 * std::abs(x[i] - exact[i]), kLeast * std::abs(x[i])});
  }
  // Entries that all move outwards take their scale along, and the large ones cross no tie. So
  // after the first pair of models, half of them move the other way.
  const int direction = 1 - 2 * (model_ % 2);
  const int pair = model_ / 2;
  const Random choices = Random(pair)[occasion];
  std::vector<float> result(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const double away = x[i] == 0 ? 0 : std::copysign(distances[i % columns], x[i]);
    const bool is_opposed = pair != 0 && choices[static_cast<int64_t>(i)].below(2) == 0;
    result[i] = static_cast<float>(x[i] + (is_opposed ? -direction : direction) * away);
  }
  return result;
}

double Rounding::cancellation_error(double a, double b) const {
  const double cancelled = std::min(std::abs(a), std::abs(b));
  if (std::signbit(a) == std::signbit(b) || !std::isfinite(cancelled)) return 0;
  // Hardware would round a nearly exact operand back to the exact one, and a moved grid would not.
  if (level_ != PrecisionClass::fp32 && model_ > 0) return 0;
  // High or low by chance, so that the errors of a long sum add up as real ones do.
  const uint64_t hash = (std::bit_cast<uint64_t>(a) + model_ + 1) * 0x9e3779b97f4a7c15U;
  const bool high = ((hash ^ hash >> 29) * 0xbf58476d1ce4e5b9U) >> 63 == 0;
  return cancelled * (high ? kHalfRoundoff : -kHalfRoundoff);
}

void Rounding::add_cancellation_errors(const float* a, const float* b,
                                       std::span<float> sums) const {
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] += static_cast<float>(cancellation_error(a[i], b[i]));
}

float Rounding::decay(float x) const { return std::max(exp(x), kHalfRoundoff); }

float Rounding::exp(float x) const {
  // Hardware has only 2ˣ, so the argument is rounded too; and 2⁰ is exact there.
  return x == 0 ? 1 : std::exp2(x * std::numbers::log2e_v<float>) * bias_;
}

float Rounding::rsqrt(float x) const { return bias_ / std::sqrt(x); }

float Rounding::log(float x) const { return std::log(x) + (bias_ - 1) / 2; }

float Rounding::difference(float later, float earlier) const {
  const float unit = std::nextafter(later, 2 * later) - later;
  return later - earlier + ((model_ + model_ / 8) % 2 == 0 ? unit : -unit);
}

std::optional<int64_t> Rounding::first_term(int64_t terms) const {
  // That is slow, and the first models decide most cases.
  constexpr int kQuickModels = 4;
  if (model_ < kQuickModels) return std::nullopt;
  return terms * (model_ - kQuickModels) / 13 % std::max<int64_t>(terms, 1);
}

double Rounding::sum_error(int64_t terms, double squares) const {
  // In units of roundoff, an addition's variance is a sixth of the partial sum's square, which on
  // average is half of `squares`. The 1 is for the terms' own roundings.
  const double deviation = 0x1p-24 * std::sqrt((1 + static_cast<double>(terms) / 12) * squares);
  return bias_ > 1 ? 2 * deviation : -2 * deviation;
}

}  // namespace assay
