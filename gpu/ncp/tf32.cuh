// Products of fp32 numbers on tensor cores, for sm_80 and later. Each number goes in two tf32
// parts.
//
// A is 16 × 8, and lane l holds its rows l / 4 and l / 4 + 8 at the terms l % 4 and l % 4 + 4. Of
// B's column l / 4 it holds the same terms. Of the result it holds those rows, at the two columns
// from 2 (l % 4).
#pragma once

#include "assay/gpu/rowwise/values.cuh"

namespace assay::gpu::ncp {

template <int Count>
struct Split {
  Split() = default;
  __device__ explicit Split(const Run<Count>& x)
      : high(tabulate<Count>([&](int i) {
          return __uint_as_float((__float_as_uint(x.x[i]) + 0x1000) & 0xffffe000);
        })),
        low(x - high) {}

  Run<Count> high;
  Run<Count> low;
};

// A's numbers go down each column, and the result's along each row.
__device__ __forceinline__ void multiply_add(const Run<4>& a, const Run<2>& b, Run<4>& d) {
  const auto bits = [](float x) { return __float_as_uint(x); };
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d.x[0]), "+f"(d.x[1]), "+f"(d.x[2]), "+f"(d.x[3])
      : "r"(bits(a.x[0])), "r"(bits(a.x[1])), "r"(bits(a.x[2])), "r"(bits(a.x[3])),
        "r"(bits(b.x[0])), "r"(bits(b.x[1])));
}

// Tensor cores round their sums down. So that it does not show, keep `d` for a few calls only, and
// then add it to the total.
__device__ __forceinline__ void multiply_add(const Split<4>& a, const Split<2>& b, Run<4>& d) {
  multiply_add(a.low, b.high, d);
  multiply_add(a.high, b.low, d);
  multiply_add(a.high, b.high, d);
}

}  // namespace assay::gpu::ncp
