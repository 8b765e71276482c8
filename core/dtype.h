// Number formats, and rounding to them.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace assay {

// In the order of assay_dtype.
enum class DType : uint8_t { fp64, fp32, fp16, bf16, int64, int32, int16, int8, uint8, boolean };

std::string_view name_of(DType dtype);
DType parse_dtype(std::string_view name);
size_t size_of(DType dtype);
inline bool is_floating(DType dtype) { return dtype <= DType::bf16; }

// The largest relative error of rounding to nearest.
double unit_roundoff(DType dtype);

// Converts `count` adjacent elements. Storing rounds once, to nearest with ties to even.
void load_elements(DType dtype, const void* from, int64_t count, double* to);
void store_elements(DType dtype, const double* from, int64_t count, void* to);

// Keeps `Bits` significant bits and fp32's range: 8 for bf16, 11 for tf32.
template <int Bits>
float round_to_bits(float value) {
  constexpr int kDropped = 24 - Bits;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t nudged = bits + ((1U << (kDropped - 1)) - 1) + ((bits >> kDropped) & 1U);
  return std::isnan(value) ? value : std::bit_cast<float>(nudged >> kDropped << kDropped);
}

inline float round_to_bf16(float value) { return round_to_bits<8>(value); }

inline float round_to_fp16(float value) {
  const float size = std::abs(value);
  // Adding 0.5 leaves a spacing of 2⁻²⁴, which is that of fp16's subnormal numbers.
  const float rounded = size < 0x1p-14F ? (size + 0.5F) - 0.5F : round_to_bits<11>(size);
  return std::copysign(rounded > 65504.0F ? INFINITY : rounded, value);
}

}  // namespace assay
