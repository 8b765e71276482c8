// Conversions between fp32 and the 16-bit types.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "assay/gpu/arguments.h"

namespace assay::gpu {

using Bf16 = __nv_bfloat16;
using Fp16 = __half;

inline constexpr unsigned kWholeWarp = 0xffffffff;

template <class T>
concept Narrow = std::is_same_v<T, Bf16> || std::is_same_v<T, Fp16>;

// Two numbers in one register, the first in the low half.
template <Narrow T>
__device__ __forceinline__ uint32_t pack(float first, float second) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, Bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

template <Narrow T>
__device__ __forceinline__ float2 unpack(uint32_t pair) {
  if constexpr (std::is_same_v<T, Bf16>) {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
  } else {
    return __half22float2(__halves2half2(__ushort_as_half(pair), __ushort_as_half(pair >> 16)));
  }
}

// In each aligned set of so many lanes.
template <int Lanes>
__device__ float sum_over_lanes(float x) {
#pragma unroll
  for (int step = Lanes / 2; step > 0; step /= 2) x += __shfl_xor_sync(kWholeWarp, x, step);
  return x;
}

// 2^x, to 2 units in the last place. Results below 2⁻¹²⁶ become 0.
__device__ __forceinline__ float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

__device__ __forceinline__ float load_float(const void* data, FloatType type, int64_t index) {
  if (type == FloatType::bf16) return __bfloat162float(static_cast<const Bf16*>(data)[index]);
  if (type == FloatType::fp16) return __half2float(static_cast<const Fp16*>(data)[index]);
  return static_cast<const float*>(data)[index];
}

__device__ __forceinline__ void store_float(void* data, FloatType type, int64_t index,
                                            float value) {
  if (type == FloatType::bf16) {
    static_cast<Bf16*>(data)[index] = __float2bfloat16(value);
  } else if (type == FloatType::fp16) {
    static_cast<Fp16*>(data)[index] = __float2half(value);
  } else {
    static_cast<float*>(data)[index] = value;
  }
}

}  // namespace assay::gpu
