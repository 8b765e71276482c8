#pragma once

#include "assay/gpu/rowwise/values.cuh"

namespace assay::gpu::rowwise {

template <int Count>
struct Silu {
  Run<Count> value;  // x · σ(x)
  Run<Count> slope;
};

// 1 − σ(x) comes without a subtraction. Only fp32 results could show the faster exponential.
template <class Access, int Count>
__device__ __forceinline__ Silu<Count> silu(const Run<Count>& x) {
  Silu<Count> result;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const float faded = Access::kIsNarrow ? fading_exp(-fabsf(x.x[i])) : expf(-fabsf(x.x[i]));
    float larger;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(larger) : "f"(1 + faded));
    const float smaller = faded * larger;
    result.value.x[i] = x.x[i] * (x.x[i] < 0 ? smaller : larger);
    result.slope.x[i] = fmaf(x.x[i] * smaller, larger, x.x[i] < 0 ? smaller : larger);
  }
  return result;
}

}  // namespace assay::gpu::rowwise
