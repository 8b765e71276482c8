// Arithmetic on a thread's values, element by element.
#pragma once

#include "assay/gpu/runs.cuh"

namespace assay::gpu {

// Element i is value(i).
template <int Count, class Value>
__device__ __forceinline__ Run<Count> tabulate(Value value) {
  Run<Count> run;
#pragma unroll
  for (int i = 0; i < Count; ++i) run.x[i] = value(i);
  return run;
}

#define ASSAY_ELEMENTWISE(sign)                                                                   \
  template <int Count>                                                                            \
  __device__ __forceinline__ Run<Count> operator sign(const Run<Count>& a, const Run<Count>& b) { \
    return tabulate<Count>([&](int i) { return a.x[i] sign b.x[i]; });                            \
  }                                                                                               \
  template <int Count>                                                                            \
  __device__ __forceinline__ Run<Count> operator sign(const Run<Count>& a, float b) {             \
    return tabulate<Count>([&](int i) { return a.x[i] sign b; });                                 \
  }
ASSAY_ELEMENTWISE(+)
ASSAY_ELEMENTWISE(-)
ASSAY_ELEMENTWISE(*)
#undef ASSAY_ELEMENTWISE

// In two chains, so that one need not wait for the other.
template <int Count>
__device__ __forceinline__ float dot(const Run<Count>& a, const Run<Count>& b) {
  float2 sums{a.x[0] * b.x[0], a.x[1] * b.x[1]};
#pragma unroll
  for (int i = 2; i < Count; i += 2)
    sums = {fmaf(a.x[i], b.x[i], sums.x), fmaf(a.x[i + 1], b.x[i + 1], sums.y)};
  return sums.x + sums.y;
}

template <int Count>
__device__ __forceinline__ float sum(const Run<Count>& a) {
  return dot(a, tabulate<Count>([](int) { return 1.0F; }));
}

template <int Count>
__device__ __forceinline__ float largest(const Run<Count>& a) {
  float top = a.x[0];
#pragma unroll
  for (int i = 1; i < Count; ++i) top = fmaxf(top, a.x[i]);
  return top;
}

// For x ≤ 0, where the product's rounding shows only in results too small to matter.
__device__ __forceinline__ float fading_exp(float x) { return fast_exp2(x * 1.44269504F); }

}  // namespace assay::gpu
