#include "assay/reference/pace/quantizer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "assay/core/dtype.h"
#include "assay/core/error.h"
#include "assay/reference/input_checks.h"

namespace assay::pace {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// Floats are ordered as these integers are, and a compiler vectorises a maximum only of integers.
// The function is its own inverse.
int32_t ordered(int32_t bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; }

// The least and the greatest of some floats. A NaN comes out at one end.
struct Range {
  void include(float x) {
    const int32_t place = ordered(std::bit_cast<int32_t>(x));
    low = std::min(low, place);
    high = std::max(high, place);
  }

  int32_t low = std::numeric_limits<int32_t>::max();
  int32_t high = std::numeric_limits<int32_t>::min();
};

// A NaN gives `low`.
float clamped(float x, float low, float high) { return std::min(high, std::max(low, x)); }

GroupScale scale_of(const Range& range, const Quantizer& quantizer) {
  auto low = std::bit_cast<float>(ordered(range.low));
  auto high = std::bit_cast<float>(ordered(range.high));
  if (!std::isfinite(low) || !std::isfinite(high)) return {kNan, 0};
  if (!quantizer.free_range) {
    low = std::min(low, 0.0F);
    high = std::max(high, 0.0F);
  }
  const auto m = static_cast<float>(quantizer.largest_code());
  const bool affine = quantizer.grid == Grid::affine;
  const float scale = stored_scale((affine ? high - low : std::max(high, -low)) / m, quantizer);
  const float zero_point = affine ? std::nearbyint(-low / scale) : 0;
  return {scale, quantizer.free_range ? zero_point : clamped(zero_point, 0, m)};
}

struct Codes {
  explicit Codes(const Quantizer& quantizer)
      : smallest(static_cast<float>(quantizer.smallest_code())),
        largest(static_cast<float>(quantizer.largest_code())) {}
  int16_t nearest(float steps, float zero_point) const {
    return static_cast<int16_t>(clamped(std::nearbyint(steps) + zero_point, smallest, largest));
  }

  float smallest;
  float largest;
};

// One stage of `hadamard`. A distance that is known at compile time lets short ones vectorise.
void butterflies(std::span<float> x, auto distance) {
  for (size_t first = 0; first < x.size(); first += 2 * distance) {
    for (size_t i = 0; i < distance; ++i) {
      const float a = x[first + i];
      const float b = x[first + i + distance];
      x[first + i] = a + b;
      x[first + i + distance] = a - b;
    }
  }
}

template <size_t Known = 1>
void butterflies_at(std::span<float> x, size_t distance) {
  if constexpr (Known > 16) {
    butterflies(x, distance);
  } else if (distance == Known) {
    butterflies(x, std::integral_constant<size_t, Known>{});
  } else {
    butterflies_at<2 * Known>(x, distance);
  }
}

// `hadamard` on every line at once, with the same sums in the same order.
void rotate(std::span<float> state, const StateShape& shape, const Quantizer& quantizer) {
  const int64_t length = quantizer.line_length(shape);
  const int64_t step = quantizer.axis == Axis::key ? shape.value_dim : 1;
  for (int64_t half = 1; half < length; half *= 2) butterflies_at(state, half * step);
  const auto factor = static_cast<float>(1 / std::sqrt(static_cast<double>(length)));
  for (float& entry : state) entry *= factor;
}

bool is_half_row(std::span<const int> row_bits, int64_t row) {
  return !row_bits.empty() && row_bits[row] == kHalfRow;
}

// The groups that start in one row lie side by side, so they are all taken a row at a time.
void quantize_key_groups(std::span<const float> state, const StateShape& shape,
                         const Quantizer& quantizer, QuantizedState& result) {
  const int64_t columns = shape.value_dim;
  const Codes grid(quantizer);
  for (int64_t top = 0; top < shape.key_dim; top += quantizer.group) {
    const int64_t bottom = top + quantizer.group;
    float* scales = &result.scales[quantizer.group_of(shape, top, 0)];
    float* zero_points = &result.zero_points[quantizer.group_of(shape, top, 0)];
    std::vector<Range> ranges(columns);
    for (int64_t k = top; k < bottom; ++k) {
      for (int64_t v = 0; v < columns; ++v) ranges[v].include(state[k * columns + v]);
    }
    for (int64_t v = 0; v < columns; ++v) {
      const GroupScale found = scale_of(ranges[v], quantizer);
      scales[v] = found.scale;
      zero_points[v] = found.zero_point;
    }
    for (int64_t k = top; k < bottom; ++k) {
      int16_t* codes = &result.codes[k * columns];
      for (int64_t v = 0; v < columns; ++v) {
        const int16_t code = grid.nearest(state[k * columns + v] / scales[v], zero_points[v]);
        codes[v] = std::isnan(scales[v]) ? int16_t{0} : code;
      }
    }
  }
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
  const Codes grid(quantizer);
  const float m = grid.largest;
  for (int64_t k = 0; k < rows; ++k) {
    const std::span<const float> row = state.subspan(k * columns, columns);
    float most = 0;
    for (int64_t v = 0; v < columns; ++v) most = std::max(most, std::abs(row[v]) / c[v]);
    const float r = result.scales[k] = stored_scale(most, quantizer);
    for (int64_t v = 0; v < columns; ++v) {
      result.codes[k * columns + v] =
          grid.nearest(std::isnan(c[v]) ? 0 : m * row[v] / (r * c[v]), 0);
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
  Range range;
  for (const float entry : x) range.include(entry);
  const GroupScale found = scale_of(range, quantizer);
  const Codes grid(quantizer);
  for (size_t i = 0; i < x.size(); ++i)
    codes[i] = grid.nearest(x[i] / found.scale, found.zero_point);
  if (std::isnan(found.scale)) std::ranges::fill(codes, 0);
  return found;
}

QuantizedState quantize(std::span<const float> state, const StateShape& shape,
                        const Quantizer& quantizer, std::span<const int> row_bits) {
  if (quantizer.grid == Grid::dsq) return quantize_dsq(state, shape, quantizer);
  const int64_t size = quantizer.group;
  const int64_t columns = shape.value_dim;
  QuantizedState result{std::vector<int16_t>(state.size()),
                        std::vector<float>(state.size() / size, 1),
                        std::vector<float>(state.size() / size)};
  std::vector<float> rotated;
  if (quantizer.rotate) {
    rotated.assign(state.begin(), state.end());
    rotate(rotated, shape, quantizer);
  }
  const std::span<const float> x = quantizer.rotate ? rotated : state;
  if (quantizer.axis == Axis::key) {
    quantize_key_groups(x, shape, quantizer, result);
    return result;
  }
  for (int64_t k = 0, group = 0; k < shape.key_dim; ++k) {
    if (is_half_row(row_bits, k)) {
      const std::span<const float> row = state.subspan(k * columns, columns);
      const std::vector<double> wide(row.begin(), row.end());
      store_elements(DType::fp16, wide.data(), columns, &result.codes[k * columns]);
      group += columns / size;
      continue;
    }
    const Quantizer own = row_bits.empty() ? quantizer : quantizer.with_bits(row_bits[k]);
    for (int64_t first = k * columns; first < (k + 1) * columns; first += size, ++group) {
      const GroupScale found =
          quantize_group(x.subspan(first, size), own, std::span(result.codes).subspan(first, size));
      result.scales[group] = found.scale;
      result.zero_points[group] = found.zero_point;
    }
  }
  return result;
}

std::vector<float> dequantize(const QuantizedState& quantized, const StateShape& shape,
                              const Quantizer& quantizer, std::span<const int> row_bits) {
  if (quantizer.grid == Grid::dsq) return dequantize_dsq(quantized, shape, quantizer);
  const int64_t size = quantizer.group;
  const int64_t columns = shape.value_dim;
  std::vector<float> state(shape.size());
  const auto decode = [&](int64_t entry, int64_t group) {
    state[entry] = (static_cast<float>(quantized.codes[entry]) - quantized.zero_points[group]) *
                   quantized.scales[group];
  };
  if (quantizer.axis == Axis::key) {
    for (int64_t k = 0; k < shape.key_dim; ++k) {
      const int64_t first_group = quantizer.group_of(shape, k, 0);
      for (int64_t v = 0; v < columns; ++v) decode(k * columns + v, first_group + v);
    }
  } else {
    for (int64_t group = 0; group < std::ssize(quantized.scales); ++group) {
      for (int64_t i = 0; i < size; ++i) decode(group * size + i, group);
    }
  }
  if (quantizer.rotate) rotate(state, shape, quantizer);
  for (int64_t k = 0; k < shape.key_dim; ++k) {
    if (!is_half_row(row_bits, k)) continue;
    std::vector<double> wide(columns);
    load_elements(DType::fp16, &quantized.codes[k * columns], columns, wide.data());
    std::ranges::copy(wide, &state[k * columns]);
  }
  return state;
}

}  // namespace assay::pace
