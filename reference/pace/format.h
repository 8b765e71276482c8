// What the options of a call say about how states and buffers are rounded.
#pragma once

#include <string>
#include <vector>

#include "assay/core/tensor.h"
#include "assay/reference/pace/quantizer.h"

namespace assay::pace {

// A buffer of this width holds bf16 numbers, and no scales.
inline constexpr int kBf16Bits = 16;
inline constexpr int64_t kLongestPeriod = 256;

// The states of one sequence's heads. Some heads, or some rows, may be wider than the rest.
struct StateFormat {
  // From the quantizer's options, `wide_bits` and the input `wide`. Throws InputError.
  static StateFormat parse(const TensorMap& inputs, const Settings& options, int64_t heads,
                           const StateShape& shape);
  static std::vector<std::string> option_names();

  Quantizer of_head(int64_t head) const;
  std::vector<int> row_bits(int64_t head) const;  // Empty unless rows differ.
  QuantizedState quantize(std::span<const float> state, int64_t head) const;
  std::vector<float> dequantize(const QuantizedState& state, int64_t head) const;

  StateShape shape{};
  int64_t heads = 1;
  Quantizer quantizer{};
  int wide_bits = 8;
  std::vector<bool> wide_heads{};  // Empty, or one for each head.
  std::vector<bool> wide_rows{};   // Empty, or heads × K.
};

// One slot of a pool: the states, and the updates that wait for the next flush.
struct PoolFormat {
  // As above, with `key_bits`, `value_bits` and `period`.
  static PoolFormat parse(const TensorMap& inputs, const Settings& options, int64_t key_heads,
                          int64_t value_heads, const StateShape& shape);
  static std::vector<std::string> option_names();

  int64_t heads_per_key() const { return states.heads / key_heads; }
  // Keys this coarse are rounded before the step, and not only for the buffer.
  bool rounds_keys_first() const { return key_bits <= 4; }

  StateFormat states{};
  int64_t key_heads = 1;
  int key_bits = 8;
  int value_bits = 8;
  int64_t period = 8;
};

// Whether the convention `layout` is `packed`, and not `plain`. Throws InputError for any other.
bool is_packed(const Settings& conventions);

}  // namespace assay::pace
