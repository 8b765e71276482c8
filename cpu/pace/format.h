#pragma once

#include <cstdint>
#include <vector>

#include "assay/core/plugin.h"

namespace assay::pace::cpu {

using Floats = std::vector<float>;

// A row of this width is kept in fp16, and a buffered vector in bf16.
inline constexpr int kUnquantized = 16;

// A call's sizes and options, with the default for each option that it leaves out.
struct Format {
  // Throws InputError for those that would take a kernel outside its tensors.
  explicit Format(const assay_call& call);

  // A line is what groups run along: a column for the key axis, and otherwise a row.
  int64_t line_length() const { return along_keys ? key_dim : value_dim; }
  int64_t lines() const { return along_keys ? value_dim : key_dim; }
  int64_t entries() const { return key_dim * value_dim; }
  int64_t groups() const { return entries() / group; }

  int64_t heads = 0;
  int64_t key_heads = 0;  // 0 in a call with no tokens.
  int64_t key_dim = 0;
  int64_t value_dim = 0;

  int bits;
  int64_t group;
  bool along_keys;
  bool affine;
  bool dsq;
  bool rotate;
  bool fp32_scales;
  bool free_range;
  int wide_bits;
  std::vector<bool> wide_heads;  // One for each head.
  std::vector<bool> wide_rows;   // Empty, or heads × K.

  int key_bits;
  int value_bits;
  int64_t period;
  int64_t interval;
};

}  // namespace assay::pace::cpu
