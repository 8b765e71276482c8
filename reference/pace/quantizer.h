// Rounds a K × V state to a few bits an entry. docs/pace.md has the formulas.
//
// The arithmetic is fp32 with true division, and ties round to even. So a result is defined to the
// bit, unless it has a sum in it, as a rotation and DSQ's scales do.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "assay/core/settings.h"

namespace assay::pace {

enum class Grid : uint8_t {
  symmetric,
  affine,
  dsq,  // One scale for each row and one for each column. It has no groups, and no axis.
};
// What a group runs along. A line is a column of the state for `key`, and a row for `value`.
enum class Axis : uint8_t { key, value };

// In the order of the enumerations.
inline const std::vector<std::string> kGridNames{"symmetric", "affine", "dsq"};
inline const std::vector<std::string> kAxisNames{"key", "value"};

// A row of this width is kept in fp16: unrotated, with its bits for codes and 1 for scales.
inline constexpr int kHalfRow = 16;

struct StateShape {
  int64_t size() const { return key_dim * value_dim; }

  int64_t key_dim;
  int64_t value_dim;
};

struct Quantizer {
  // Reads the options of the members' names, and ignores others. Throws InputError.
  static Quantizer parse(const Settings& options);
  static const std::vector<std::string>& option_names();
  Settings options() const;
  // Throws InputError unless it can round such states.
  void require_fit(const StateShape& shape) const;

  bool operator==(const Quantizer&) const = default;
  Quantizer with_bits(int other) const;
  int largest_code() const { return (grid == Grid::affine ? 1 << bits : 1 << (bits - 1)) - 1; }
  int smallest_code() const { return grid == Grid::affine ? 0 : -largest_code(); }
  int64_t line_length(const StateShape& shape) const {
    return axis == Axis::key ? shape.key_dim : shape.value_dim;
  }
  // [K / group, V] or [K, V / group]. For DSQ [K + V]: the rows', then the columns'.
  std::vector<int64_t> scale_shape(const StateShape& shape) const;
  // Which scale an entry has. Not for DSQ.
  int64_t group_of(const StateShape& shape, int64_t row, int64_t column) const {
    return axis == Axis::key ? row / group * shape.value_dim + column
                             : (row * shape.value_dim + column) / group;
  }

  int bits = 4;
  int64_t group = 64;
  Axis axis = Axis::key;
  Grid grid = Grid::symmetric;
  bool rotate = false;       // Each line by the normalised Hadamard matrix, before it is rounded.
  bool fp32_scales = false;  // In place of fp16.
  bool free_range = false;   // An affine range need not hold 0, and its zero point has no bounds.
};

struct GroupScale {
  float scale;
  float zero_point;  // A whole number.
};

// The scale that is stored for an exact one: rounded, and kept above 0 and below infinity.
float stored_scale(float exact, const Quantizer& quantizer);
// One group, of any length.
GroupScale quantize_group(std::span<const float> x, const Quantizer& quantizer,
                          std::span<int16_t> codes);

struct QuantizedState {
  std::vector<int16_t> codes;  // K × V
  std::vector<float> scales;
  std::vector<float> zero_points;  // One for each scale. 0 unless the grid is affine.
};

// States are row-major. `row_bits`, on the value axis only, gives each row a width of its own.
QuantizedState quantize(std::span<const float> state, const StateShape& shape,
                        const Quantizer& quantizer, std::span<const int> row_bits = {});
std::vector<float> dequantize(const QuantizedState& quantized, const StateShape& shape,
                              const Quantizer& quantizer, std::span<const int> row_bits = {});

// It is its own inverse. The length is a power of two.
template <class Real>
void hadamard(std::span<Real> x, const Real& inverse_root_of_length) {
  for (size_t half = 1; half < x.size(); half *= 2) {
    for (size_t first = 0; first < x.size(); first += 2 * half) {
      for (size_t i = first; i < first + half; ++i) {
        const Real sum = x[i] + x[i + half];
        x[i + half] = x[i] - x[i + half];
        x[i] = sum;
      }
    }
  }
  for (Real& entry : x) entry *= inverse_root_of_length;
}

}  // namespace assay::pace
