// The arithmetic of one group: from its range to its scale, and from an entry to its code.
#pragma once

#include <cfloat>

#include "assay/gpu/numbers.cuh"

namespace assay::gpu::pace {

// Adding this to a small number leaves the nearest integer in the low bits of the sum.
inline constexpr float kRounder = 12582912.0F;
inline constexpr uint32_t kRounderBits = 0x4b400000;

// A NaN stays, where fmaxf would drop it.
__device__ __forceinline__ float larger(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

struct Range {
  // A symmetric grid needs only the largest magnitude.
  template <bool Affine = true>
  __device__ void add(float x) {
    if (Affine) low = fminf(low, x);
    high = larger(high, Affine ? x : fabsf(x));
  }
  __device__ void add(const Range& other) {
    low = fminf(low, other.low);
    high = larger(high, other.high);
  }
  __device__ void add_lane(int distance) {
    add({__shfl_xor_sync(kWholeWarp, low, distance), __shfl_xor_sync(kWholeWarp, high, distance)});
  }
  __device__ bool is_finite() const { return isfinite(low) && isfinite(high); }

  float low = 0;
  float high = 0;
};

__device__ __forceinline__ float stored_scale(float exact, bool in_fp32 = false) {
  return in_fp32 ? fminf(fmaxf(exact, FLT_MIN), FLT_MAX)
                 : __half2float(__float2half_rn(fminf(fmaxf(exact, 0x1p-24F), 65504.0F)));
}

class GroupGrid {
 public:
  __device__ GroupGrid(const Range& range, int bits, bool affine, bool fp32_scale = false,
                       bool free_range = false) {
    const float top = static_cast<float>((affine ? 1 << bits : 1 << (bits - 1)) - 1);
    const float exact = (affine ? range.high - range.low : fmaxf(range.high, -range.low)) / top;
    scale = stored_scale(exact, fp32_scale);
    zero_point = affine ? rintf(-range.low / scale) : 0;
    if (!free_range) zero_point = fminf(zero_point, top);
    lowest_ = affine ? 0 : -top;
    highest_ = top;
    reciprocal_ = __fdividef(1, scale);
    if (range.is_finite()) return;
    scale = __int_as_float(0x7fc00000);
    zero_point = lowest_ = highest_ = 0;
  }

  // x / scale, clamped, for an fp16 scale. That has so few bits that no quotient comes near the
  // middle of two floats, and so one correction of the product gives true division's result.
  __device__ float steps(float x) const {
    const float estimate = x * reciprocal_;
    const float quotient = fmaf(fmaf(-estimate, scale, x), reciprocal_, estimate);
    return fminf(fmaxf(quotient, lowest_ - zero_point), highest_ - zero_point);
  }
  // For any scale and zero point.
  __device__ float code(float x) const {
    return fminf(fmaxf(rintf(x / scale) + zero_point, lowest_), highest_);
  }
  __device__ float rounded(float x) const { return (steps(x) + kRounder - kRounder) * scale; }

  float scale;
  float zero_point;

 private:
  float lowest_, highest_, reciprocal_;
};

// `Count` fields of `Bits` bits: each of `steps`, rounded, plus `bias`.
template <int Bits, int Count>
__device__ __forceinline__ uint32_t encode(const float* steps, uint32_t bias) {
  uint32_t word = 0;
  uint32_t ones = 0;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    word += __float_as_uint(steps[i] + kRounder) << (Bits * i);
    ones += 1U << (Bits * i);
  }
  return word + (bias - kRounderBits) * ones;
}

template <int Bits>
__device__ __forceinline__ uint4 encode_words(const float* steps, uint32_t bias) {
  constexpr int kCount = 32 / Bits;
  return {encode<Bits, kCount>(steps, bias), encode<Bits, kCount>(steps + kCount, bias),
          encode<Bits, kCount>(steps + 2 * kCount, bias),
          encode<Bits, kCount>(steps + 3 * kCount, bias)};
}

// The inverse of `encode`. A field goes under the exponent that gives its lowest bit the value 1.
template <int Bits, int Count>
__device__ __forceinline__ void decode(uint32_t word, float bias, float* steps) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const int shift = Bits * i % 16;
    const uint32_t exponent = static_cast<uint32_t>(150 - shift) << 23;
    const uint32_t field = (word >> (Bits * i - shift)) & (((1U << Bits) - 1) << shift);
    steps[i] = Bits == 8
                   ? __uint_as_float(__byte_perm(word, 0x4b000000, 0x7650 + i)) - (0x1p23F + bias)
                   : __uint_as_float(field | exponent) - (__uint_as_float(exponent) + bias);
  }
}

}  // namespace assay::gpu::pace
