#include "assay/reference/pace/quantizer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "assay/core/dtype.h"
#include "assay/core/error.h"
#include "assay/reference/input_checks.h"

namespace assay::pace {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Floats are ordered as these integers are, and a compiler vectorises a maximum only of integers.
// The function is its own inverse.
int32_t ordered(int32_t bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; }

// A NaN comes out at one end.
std::pair<float, float> range_of(std::span<const float> x) {
  int32_t low = std::numeric_limits<int32_t>::max();
  int32_t high = std::numeric_limits<int32_t>::min();
  for (const float entry : x) {
    const int32_t place = ordered(std::bit_cast<int32_t>(entry));
    low = std::min(low, place);
    high = std::max(high, place);
  }
  return {std::bit_cast<float>(ordered(low)), std::bit_cast<float>(ordered(high))};
}

// A NaN gives `low`.
float clamped(float x, float low, float high) { return std::min(high, std::max(low, x)); }

int16_t code_of(float steps, float zero_point, const Quantizer& quantizer) {
  return static_cast<int16_t>(clamped(std::nearbyint(steps) + zero_point,
                                      static_cast<float>(quantizer.smallest_code()),
                                      static_cast<float>(quantizer.largest_code())));
}

// Where the entries of a line lie in a state, or its groups among the scales.
struct Lines {
  Lines(Axis axis, int64_t rows, int64_t columns)
      : count(axis == Axis::key ? columns : rows),
        length(axis == Axis::key ? rows : columns),
        pitch(axis == Axis::key ? 1 : columns),
        step(axis == Axis::key ? columns : 1) {}
  int64_t at(int64_t line, int64_t index) const { return line * pitch + index * step; }

  int64_t count;
  int64_t length;
  int64_t pitch;
  int64_t step;
};

void rotate(std::span<float> line) {
  hadamard(line, static_cast<float>(1 / std::sqrt(static_cast<double>(line.size()))));
}

int16_t half_bits(float x) {
  const double wide = x;
  int16_t bits = 0;
  store_elements(DType::fp16, &wide, 1, &bits);
  return bits;
}

float from_half_bits(int16_t bits) {
  double wide = 0;
  load_elements(DType::fp16, &bits, 1, &wide);
  return static_cast<float>(wide);
}

QuantizedState quantize_dsq(std::span<const float> state, const StateShape& shape,
                            const Quantizer& quantizer) {
  const auto [rows, columns] = shape;
  QuantizedState result{std::vector<int16_t>(state.size()), std::vector<float>(rows + columns),
                        std::vector<float>(rows + columns)};
  const std::span<float> c = std::span(result.scales).subspan(rows);
  std::vector<double> sums(columns);
  for (int64_t k = 0; k < rows; ++k) {
    for (int64_t v = 0; v < columns; ++v) sums[v] += std::abs(state[k * columns + v]);
  }
  for (int64_t v = 0; v < columns; ++v) {
    const auto root = static_cast<float>(std::sqrt(sums[v] / static_cast<double>(rows)));
    c[v] = std::isfinite(root) ? stored_scale(root, quantizer) : kNan;
  }
  const auto m = static_cast<float>(quantizer.largest_code());
  for (int64_t k = 0; k < rows; ++k) {
    const std::span<const float> row = state.subspan(k * columns, columns);
    float most = 0;
    for (int64_t v = 0; v < columns; ++v) most = std::max(most, std::abs(row[v]) / c[v]);
    const float r = result.scales[k] = stored_scale(most, quantizer);
    for (int64_t v = 0; v < columns; ++v) {
      result.codes[k * columns + v] =
          code_of(std::isnan(c[v]) ? 0 : m * row[v] / (r * c[v]), 0, quantizer);
    }
  }
  return result;
}

std::vector<float> dequantize_dsq(const QuantizedState& quantized, const StateShape& shape,
                                  const Quantizer& quantizer) {
  const auto [rows, columns] = shape;
  const auto m = static_cast<float>(quantizer.largest_code());
  std::vector<float> state(shape.size());
  for (int64_t k = 0; k < rows; ++k) {
    for (int64_t v = 0; v < columns; ++v) {
      state[k * columns + v] = static_cast<float>(quantized.codes[k * columns + v]) *
                               quantized.scales[k] * quantized.scales[rows + v] / m;
    }
  }
  return state;
}

}  // namespace

const std::vector<std::string>& Quantizer::option_names() {
  static const std::vector<std::string> names{"bits",   "group",       "axis",      "grid",
                                              "rotate", "fp32_scales", "free_range"};
  return names;
}

Quantizer Quantizer::parse(const Settings& options) {
  const Settings all = Quantizer{}.options().with(options);
  const int64_t bits = all.integer("bits");
  if (bits < 2 || bits > 8) reject("bits is {}, and must be from 2 to 8", bits);
  const Quantizer result{.bits = static_cast<int>(bits),
                         .group = all.integer("group"),
                         .axis = static_cast<Axis>(option_choice(all, "axis", kAxisNames)),
                         .grid = static_cast<Grid>(option_choice(all, "grid", kGridNames)),
                         .rotate = all.flag("rotate"),
                         .fp32_scales = all.flag("fp32_scales"),
                         .free_range = all.flag("free_range")};
  if (result.group < 1) reject("group is {}, and must be at least 1", result.group);
  if (result.free_range && result.grid != Grid::affine) reject("free_range needs the affine grid");
  if (result.rotate && result.grid == Grid::dsq) reject("the dsq grid has no axis to rotate");
  return result;
}

Settings Quantizer::options() const {
  return {{"bits", int64_t{bits}},
          {"group", group},
          {"axis", kAxisNames[static_cast<size_t>(axis)]},
          {"grid", kGridNames[static_cast<size_t>(grid)]},
          {"rotate", rotate},
          {"fp32_scales", fp32_scales},
          {"free_range", free_range}};
}

void Quantizer::require_fit(const StateShape& shape) const {
  if (shape.key_dim < 1 || shape.value_dim < 1)
    reject("a state is {} × {}, and must have rows and columns", shape.key_dim, shape.value_dim);
  if (grid == Grid::dsq) return;
  const int64_t length = line_length(shape);
  const std::string& name = kAxisNames[static_cast<size_t>(axis)];
  if (length % group != 0)
    reject("the group size {} does not divide the {} axis, which has {} entries", group, name,
           length);
  if (rotate && !std::has_single_bit(static_cast<uint64_t>(length)))
    reject("rotate needs a power of two along the {} axis, which has {} entries", name, length);
}

Quantizer Quantizer::with_bits(int other) const {
  Quantizer result = *this;
  result.bits = other;
  return result;
}

std::vector<int64_t> Quantizer::scale_shape(const StateShape& shape) const {
  if (grid == Grid::dsq) return {shape.key_dim + shape.value_dim};
  if (axis == Axis::key) return {shape.key_dim / group, shape.value_dim};
  return {shape.key_dim, shape.value_dim / group};
}

float stored_scale(float exact, const Quantizer& quantizer) {
  using Limits = std::numeric_limits<float>;
  return quantizer.fp32_scales ? clamped(exact, Limits::min(), Limits::max())
                               : round_to_fp16(clamped(exact, 0x1p-24F, 65504));
}

GroupScale quantize_group(std::span<const float> x, const Quantizer& quantizer,
                          std::span<int16_t> codes) {
  auto [low, high] = range_of(x);
  if (!std::isfinite(low) || !std::isfinite(high)) {
    std::ranges::fill(codes, 0);
    return {kNan, 0};
  }
  if (!quantizer.free_range) {
    low = std::min(low, 0.0F);
    high = std::max(high, 0.0F);
  }
  const auto m = static_cast<float>(quantizer.largest_code());
  const bool affine = quantizer.grid == Grid::affine;
  const float scale = stored_scale((affine ? high - low : std::max(high, -low)) / m, quantizer);
  float zero_point = affine ? std::nearbyint(-low / scale) : 0;
  if (!quantizer.free_range) zero_point = clamped(zero_point, 0, m);
  for (size_t i = 0; i < x.size(); ++i) codes[i] = code_of(x[i] / scale, zero_point, quantizer);
  return {scale, zero_point};
}

QuantizedState quantize(std::span<const float> state, const StateShape& shape,
                        const Quantizer& quantizer, std::span<const int> row_bits) {
  if (quantizer.grid == Grid::dsq) return quantize_dsq(state, shape, quantizer);
  const int64_t size = quantizer.group;
  const std::vector<int64_t> scale_shape = quantizer.scale_shape(shape);
  const Lines lines(quantizer.axis, shape.key_dim, shape.value_dim);
  const Lines groups(quantizer.axis, scale_shape[0], scale_shape[1]);
  QuantizedState result{std::vector<int16_t>(state.size()),
                        std::vector<float>(state.size() / size, 1),
                        std::vector<float>(state.size() / size)};
  std::vector<float> x(lines.length);
  std::vector<int16_t> codes(lines.length);
  for (int64_t line = 0; line < lines.count; ++line) {
    const Quantizer own = row_bits.empty() ? quantizer : quantizer.with_bits(row_bits[line]);
    for (int64_t i = 0; i < lines.length; ++i) x[i] = state[lines.at(line, i)];
    if (own.bits == kHalfRow) {
      std::ranges::transform(x, codes.begin(), half_bits);
    } else {
      if (own.rotate) rotate(x);
      for (int64_t j = 0; j < groups.length; ++j) {
        const GroupScale found = quantize_group(std::span(x).subspan(j * size, size), own,
                                                std::span(codes).subspan(j * size, size));
        result.scales[groups.at(line, j)] = found.scale;
        result.zero_points[groups.at(line, j)] = found.zero_point;
      }
    }
    for (int64_t i = 0; i < lines.length; ++i) result.codes[lines.at(line, i)] = codes[i];
  }
  return result;
}

std::vector<float> dequantize(const QuantizedState& quantized, const StateShape& shape,
                              const Quantizer& quantizer, std::span<const int> row_bits) {
  if (quantizer.grid == Grid::dsq) return dequantize_dsq(quantized, shape, quantizer);
  const int64_t size = quantizer.group;
  const std::vector<int64_t> scale_shape = quantizer.scale_shape(shape);
  const Lines lines(quantizer.axis, shape.key_dim, shape.value_dim);
  const Lines groups(quantizer.axis, scale_shape[0], scale_shape[1]);
  std::vector<float> state(shape.size());
  std::vector<float> x(lines.length);
  std::vector<int16_t> codes(lines.length);
  for (int64_t line = 0; line < lines.count; ++line) {
    for (int64_t i = 0; i < lines.length; ++i) codes[i] = quantized.codes[lines.at(line, i)];
    if (!row_bits.empty() && row_bits[line] == kHalfRow) {
      std::ranges::transform(codes, x.begin(), from_half_bits);
    } else {
      for (int64_t j = 0; j < groups.length; ++j) {
        const float scale = quantized.scales[groups.at(line, j)];
        const float zero_point = quantized.zero_points[groups.at(line, j)];
        for (int64_t i = j * size; i < (j + 1) * size; ++i)
          x[i] = (static_cast<float>(codes[i]) - zero_point) * scale;
      }
      if (quantizer.rotate) rotate(x);
    }
    for (int64_t i = 0; i < lines.length; ++i) state[lines.at(line, i)] = x[i];
  }
  return state;
}

}  // namespace assay::pace
