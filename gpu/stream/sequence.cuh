// What the kernels read from the arguments in the same way.
#pragma once

#include "assay/gpu/stream/inputs.h"

namespace assay::gpu {

inline constexpr float kNormEpsilon = 1e-6F;

struct TokenRange {
  int64_t begin;
  int64_t end;
};

__device__ __forceinline__ int64_t load_index(const void* list, IndexType type, int64_t index) {
  return type == IndexType::int32 ? static_cast<const int32_t*>(list)[index]
                                  : static_cast<const int64_t*>(list)[index];
}

__device__ __forceinline__ int key_head_of(const DeltaInputs& a, int value_head) {
  return value_head / (a.value_heads / a.key_heads);
}

__device__ __forceinline__ int64_t boundary(const DeltaInputs& a, int64_t index) {
  if (a.cu_seqlens == nullptr) return index * (a.tokens / a.sequences);
  return min(max(load_index(a.cu_seqlens, a.index_type, index), int64_t{0}), a.tokens);
}

__device__ __forceinline__ TokenRange tokens_of(const DeltaInputs& a, int64_t sequence) {
  const int64_t begin = boundary(a, sequence);
  return {begin, max(begin, boundary(a, sequence + 1))};
}

// A reset must stay finite, because sums of gates are subtracted. NaN stays NaN.
__device__ __forceinline__ float clamp_gate(float gate) { return gate < -128.0F ? -128.0F : gate; }

template <class Element, int Rank, class... Index>
__device__ __forceinline__ int64_t offset(const Strided<Element, Rank>& tensor, Index... indices) {
  int64_t total = 0;
  int axis = 0;
  ((total += static_cast<int64_t>(indices) * tensor.stride[axis++]), ...);
  return total;
}

}  // namespace assay::gpu
