// Dot products of one row with several others.
#pragma once

#include "assay/gpu/ncp/launch.h"
#include "assay/gpu/rowwise/block_sum.cuh"

namespace assay::gpu::ncp {

// with(other) gives terms whose sum over the warp is the product on the warp's columns.
template <class Access, int Count, bool = Access::kIsNarrow>
class RowDot {
 public:
  using Own = Share<Access, Count>;

  __device__ explicit RowDot(const typename Own::Raw& row) : row_(Own::widen(row)) {}
  __device__ float with(const typename Own::Raw& other) const {
    return dot(row_, Own::widen(other));
  }

 private:
  Run<Count> row_;
};

// 16-bit words go to the tensor cores as they are. Four lanes' words are a row of one operand and a
// column of the other, so the terms are on the result's diagonal. Little of that work is of use,
// but it takes a quarter of the instructions. The products are exact.
template <class Access, int Count>
class RowDot<Access, Count, true> {
 public:
  using Own = Share<Access, Count>;

  __device__ explicit RowDot(const typename Own::Raw& row) : row_(row) {}

  __device__ float with(const typename Own::Raw& other) const {
    float4 even{};
    float4 odd{};
#pragma unroll
    for (int i = 0; i < Count / 2; i += 2) {
      const uint32_t* const own = row_.word[i / 4].x + i % 4;
      const uint32_t* const pairs = other.word[i / 4].x + i % 4;
      multiply_add(own, pairs[0], even);
      multiply_add(own, pairs[1], odd);
    }
    const float term = lane() / 4 % 2 == 0 ? even.x + odd.z : even.y + odd.w;
    return lane() % 4 == lane() / 8 ? term : 0;
  }

 private:
#define ASSAY_MMA(type)                                                   \
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." type "." type      \
               ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
               : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w)               \
               : "r"(a[0]), "r"(a[1]), "r"(b))

  __device__ static void multiply_add(const uint32_t* a, uint32_t b, float4& d) {
    if constexpr (std::is_same_v<typename Access::Type, Bf16>) {
      ASSAY_MMA("bf16");
    } else {
      ASSAY_MMA("f16");
    }
  }
#undef ASSAY_MMA

  typename Own::Raw row_;
};

}  // namespace assay::gpu::ncp
