#include "assay/cpu/pace/rounder.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "assay/core/dtype.h"

namespace assay::pace::cpu {

int Rounder::bits_of(int64_t head, int64_t line) const {
  const bool is_wide = format.wide_rows.empty() ? format.wide_heads[head]
                                                : format.wide_rows[head * format.key_dim + line];
  return is_wide ? format.wide_bits : format.bits;
}

int64_t Rounder::index_of(int64_t line, int64_t place) const {
  return format.along_keys ? place * format.value_dim + line : line * format.value_dim + place;
}

// The widest pairs come first, and each stage has its share of the factor.
void Rounder::rotate(std::span<float> line) const {
  const float root_of_half = std::sqrt(0.5F);
  for (size_t bit = line.size() / 2; bit > 0; bit /= 2) {
    for (size_t i = 0; i < line.size(); ++i) {
      if ((i & bit) != 0) continue;
      const float first = line[i];
      line[i] = (first + line[i | bit]) * root_of_half;
      line[i | bit] = (first - line[i | bit]) * root_of_half;
    }
  }
}

Range Rounder::range_of(std::span<const float> x) const {
  const float start = format.free_range ? x.front() : 0;
  Range range{start, start};
  for (const float entry : x) {
    if (!std::isfinite(entry)) return {NAN, NAN};
    range = {std::min(range.low, entry), std::max(range.high, entry)};
  }
  return range;
}

Range Rounder::codes_of(int bits, bool affine) const {
  const auto count = static_cast<float>(1 << bits);
  return affine ? Range{0, count - 1} : Range{1 - count / 2, count / 2 - 1};
}

float Rounder::kept_scale(float exact) const {
  if (format.fp32_scales) return std::clamp(exact, FLT_MIN, FLT_MAX);
  return std::clamp(round_to_fp16(exact), 0x1p-24F, 65504.0F);
}

float Rounder::nearest(float x) const { return std::rint(x); }

float Rounder::clamped(float code, const Range& codes) const {
  return std::min(codes.high, std::max(codes.low, code));
}

float Rounder::value_of(float code, const Grid& grid) const {
  return (code - grid.zero_point) * grid.scale;
}

Grid Rounder::round_group(std::span<const float> x, int bits, bool affine,
                          std::span<float> codes) const {
  const auto [low, high] = range_of(x);
  if (std::isnan(low)) {
    std::ranges::fill(codes, 0.0F);
    return {NAN, NAN, 0};
  }
  const Range allowed = codes_of(bits, affine);
  Grid grid{.exact_scale = (affine ? high - low : std::max(-low, high)) / allowed.high};
  grid.scale = kept_scale(grid.exact_scale);
  if (affine) grid.zero_point = nearest(steps(-low, grid));
  if (!format.free_range) grid.zero_point = clamped(grid.zero_point, allowed);
  for (size_t i = 0; i < x.size(); ++i)
    codes[i] = clamped(nearest(steps(x[i], grid)) + grid.zero_point, allowed);
  return grid;
}

Quantized Rounder::quantize(const Floats& state, int64_t head) const {
  if (format.dsq) return quantize_dsq(state, bits_of(head, 0));
  Quantized result{Floats(state.size()), std::vector<Grid>(format.groups())};
  const int64_t length = format.line_length();
  Floats x(length);
  for (int64_t line = 0; line < format.lines(); ++line) {
    for (int64_t place = 0; place < length; ++place) x[place] = state[index_of(line, place)];
    const std::span<float> codes = std::span(result.codes).subspan(line * length, length);
    const int bits = bits_of(head, line);
    if (bits == kUnquantized) {
      std::ranges::transform(x, codes.begin(), round_to_fp16);
      continue;
    }
    if (format.rotate) rotate(x);
    for (int64_t first = 0; first < length; first += format.group) {
      result.grids[(line * length + first) / format.group] =
          round_group(std::span(x).subspan(first, format.group), bits, format.affine,
                      codes.subspan(first, format.group));
    }
  }
  return result;
}

Floats Rounder::dequantize(const Quantized& quantized, int64_t head) const {
  if (format.dsq) return dequantize_dsq(quantized, bits_of(head, 0));
  Floats state(format.entries());
  const int64_t length = format.line_length();
  Floats x(length);
  for (int64_t line = 0, group = 0; line < format.lines(); ++line) {
    for (int64_t first = 0; first < length; first += format.group, ++group) {
      for (int64_t place = first; place < first + format.group; ++place)
        x[place] = value_of(quantized.codes[line * length + place], quantized.grids[group]);
    }
    if (format.rotate && bits_of(head, line) != kUnquantized) rotate(x);
    for (int64_t place = 0; place < length; ++place) state[index_of(line, place)] = x[place];
  }
  return state;
}

float Rounder::column_scale(const Floats& state, int64_t column) const {
  float sum = 0;
  for (int64_t row = 0; row < format.key_dim; ++row)
    sum += std::abs(state[row * format.value_dim + column]);
  return std::sqrt(sum / static_cast<float>(format.key_dim));
}

Quantized Rounder::quantize_dsq(const Floats& state, int bits) const {
  const int64_t columns = format.value_dim;
  Quantized result{Floats(state.size()), std::vector<Grid>(format.key_dim + columns)};
  const std::span<Grid> of_column = std::span(result.grids).last(columns);
  for (int64_t column = 0; column < columns; ++column) {
    const float exact = column_scale(state, column);
    of_column[column].scale = std::isfinite(exact) ? kept_scale(exact) : NAN;
  }
  const Range allowed = codes_of(bits, false);
  Floats x(columns);
  for (int64_t row = 0; row < format.key_dim; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const float scale = of_column[column].scale;
      x[column] = std::isnan(scale) ? 0 : state[row * columns + column] / scale;
    }
    const auto [low, high] = range_of(x);
    Grid& grid = result.grids[row];
    grid.exact_scale = std::max(-low, high);
    grid.scale = kept_scale(grid.exact_scale);
    for (int64_t column = 0; column < columns; ++column) {
      result.codes[row * columns + column] =
          clamped(nearest(steps(allowed.high * x[column], grid)), allowed);
    }
  }
  return result;
}

Floats Rounder::dequantize_dsq(const Quantized& quantized, int bits) const {
  const float largest = codes_of(bits, false).high;
  Floats state(format.entries());
  for (int64_t i = 0; i < format.entries(); ++i) {
    state[i] = value_of(quantized.codes[i], quantized.grids[i / format.value_dim]) *
               (quantized.grids[format.key_dim + i % format.value_dim].scale / largest);
  }
  return state;
}

}  // namespace assay::pace::cpu
