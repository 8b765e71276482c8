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

template <Narrow T>
__device__ __forceinline__ uint32_t add_pairs(uint32_t first, uint32_t second) {
  uint32_t sums;
  if constexpr (std::is_same_v<T, Bf16>) {
    asm("add.rn.bf16x2 %0, %1, %2;" : "=r"(sums) : "r"(first), "r"(second));
  } else {
    asm("add.rn.f16x2 %0, %1, %2;" : "=r"(sums) : "r"(first), "r"(second));
  }
  return sums;
}

// Over `Lanes` lanes that are `Apart` from each other.
template <int Lanes, int Apart = 1>
__device__ float sum_over_lanes(float x) {
#pragma unroll
  for (int step = Apart * Lanes / 2; step >= Apart; step /= 2)
    x += __shfl_xor_sync(kWholeWarp, x, step);
  return x;
}

// 2^x, to 2 units in the last place. Results below 2⁻¹²⁶ become 0.
__device__ __forceinline__ float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

__device__ __forceinline__ float load_float(const void* data, FloatType type, int64_t index) {
  // With no branch around a load, the next one need not wait for it.
  const uint32_t bits = type == FloatType::fp32 ? static_cast<const uint32_t*>(data)[index]
                                                : static_cast<const uint16_t*>(data)[index];
  return type == FloatType::fp16 ? unpack<Fp16>(bits).x
                                 : __uint_as_float(bits << (type == FloatType::bf16 ? 16 : 0));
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
