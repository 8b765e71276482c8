// 16 × 16 matrices spread over the registers of one warp, and their products.
//
// Such a matrix is four 8 × 8 quarters: top left, bottom left, top right, bottom right. In each,
// lane l holds row l / 4 and the two columns from 2 (l % 4).
#pragma once

#include "assay/gpu/numbers.cuh"

namespace assay::gpu::hopper {

// Volatile, or the front end would move everything that derives from it out of loops, and into
// more registers than there are. The assembler still does so where there is room.
__device__ __forceinline__ int lane_index() {
  unsigned thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread % 32;
}
// Of this lane's pair in quarter `quarter`.
__device__ __forceinline__ int fragment_row(int quarter) {
  return lane_index() / 4 + quarter % 2 * 8;
}
__device__ __forceinline__ int fragment_column(int quarter) {
  return lane_index() % 4 * 2 + quarter / 2 * 8;
}

// In a 16-bit type.
struct alignas(16) Fragment {
  uint32_t quarter[4];
};

// In fp32.
struct Accumulator {
  float2 quarter[4];
};

template <Narrow T>
__device__ __forceinline__ Fragment narrowed(const Accumulator& sums) {
  Fragment result;
#pragma unroll
  for (int i = 0; i < 4; ++i) result.quarter[i] = pack<T>(sums.quarter[i].x, sums.quarter[i].y);
  return result;
}

template <Narrow T>
__device__ __forceinline__ Accumulator widened(const Fragment& fragment) {
  Accumulator result;
#pragma unroll
  for (int i = 0; i < 4; ++i) result.quarter[i] = unpack<T>(fragment.quarter[i]);
  return result;
}

// Eight lanes hold the diagonal: each has one element in the top half, and one in the bottom half.
__device__ __forceinline__ bool holds_diagonal() { return fragment_row(0) / 2 == lane_index() % 4; }
__device__ __forceinline__ float diagonal_element(const Accumulator& block, int half) {
  return fragment_row(0) % 2 == 0 ? block.quarter[3 * half].x : block.quarter[3 * half].y;
}

// A value for each of the 16 columns, as this lane needs them.
struct ColumnValues {
  __device__ explicit ColumnValues(const float* values)
      : half{*reinterpret_cast<const float2*>(values + fragment_column(0)),
             *reinterpret_cast<const float2*>(values + fragment_column(2))} {}
  __device__ float2 in(int quarter) const { return half[quarter / 2]; }

  float2 half[2];
};

// For the 64 columns of a row of blocks.
struct TileColumnValues {
  __device__ explicit TileColumnValues(const float* values)
      : block{ColumnValues(values), ColumnValues(values + 16), ColumnValues(values + 32),
              ColumnValues(values + 48)} {}

  ColumnValues block[4];
};

__device__ __forceinline__ Accumulator scale_columns(const Accumulator& sums,
                                                     const ColumnValues& factors) {
  Accumulator result;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    result.quarter[i] = {sums.quarter[i].x * factors.in(i).x, sums.quarter[i].y * factors.in(i).y};
  }
  return result;
}

// `factors` are those of this lane's two rows.
__device__ __forceinline__ Accumulator scale_rows(Accumulator sums, float2 factors) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    sums.quarter[i].x *= i % 2 == 0 ? factors.x : factors.y;
    sums.quarter[i].y *= i % 2 == 0 ? factors.x : factors.y;
  }
  return sums;
}

// Element by element.
__device__ __forceinline__ Accumulator operator*(Accumulator a, const Accumulator& b) {
#pragma unroll
  for (int i = 0; i < 4; ++i)
    a.quarter[i] = {a.quarter[i].x * b.quarter[i].x, a.quarter[i].y * b.quarter[i].y};
  return a;
}

__device__ __forceinline__ Accumulator operator*(const Accumulator& sums, float factor) {
  Accumulator result;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    result.quarter[i] = {sums.quarter[i].x * factor, sums.quarter[i].y * factor};
  return result;
}

__device__ __forceinline__ Accumulator operator+(const Accumulator& a, const Accumulator& b) {
  Accumulator result;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    result.quarter[i] = {a.quarter[i].x + b.quarter[i].x, a.quarter[i].y + b.quarter[i].y};
  }
  return result;
}

__device__ __forceinline__ Accumulator operator-(const Accumulator& a, const Accumulator& b) {
  Accumulator result;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    result.quarter[i] = {a.quarter[i].x - b.quarter[i].x, a.quarter[i].y - b.quarter[i].y};
  return result;
}

// Each part holds what the ones before it have dropped.
template <Narrow T, int Parts>
__device__ __forceinline__ void split(const Accumulator& sums, Fragment (&parts)[Parts]) {
  parts[0] = narrowed<T>(sums);
  if constexpr (Parts == 2) parts[1] = narrowed<T>(sums - widened<T>(parts[0]));
}

// Element (row, column) becomes change(row, column, element).
template <class Change>
__device__ __forceinline__ Accumulator transformed(const Accumulator& sums, Change change) {
  Accumulator result;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    result.quarter[i] = {change(fragment_row(i), fragment_column(i), sums.quarter[i].x),
                         change(fragment_row(i), fragment_column(i) + 1, sums.quarter[i].y)};
  }
  return result;
}

__device__ __forceinline__ Fragment transposed(const Fragment& fragment) {
  Fragment result;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;"
                 : "=r"(result.quarter[i / 2 + i % 2 * 2])
                 : "r"(fragment.quarter[i]));
  }
  return result;
}

#define ASSAY_MMA(type)                                                                      \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                        \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"        \
               : "+f"(top.x), "+f"(top.y), "+f"(bottom.x), "+f"(bottom.y)                    \
               : "r"(a.quarter[0]), "r"(a.quarter[1]), "r"(a.quarter[2]), "r"(a.quarter[3]), \
                 "r"(left), "r"(right))

// Adds A Bᵀ to two quarters, for a B of eight rows in a `left` and a `right` quarter.
template <Narrow T>
__device__ __forceinline__ void multiply_add_eight(const Fragment& a, uint32_t left, uint32_t right,
                                                   float2& top, float2& bottom) {
  if constexpr (std::is_same_v<T, Bf16>) {
    ASSAY_MMA("bf16");
  } else {
    ASSAY_MMA("f16");
  }
}

#undef ASSAY_MMA

// sums + A Bᵀ
template <Narrow T>
__device__ __forceinline__ Accumulator multiply_add(const Fragment& a, const Fragment& b,
                                                    Accumulator sums = {}) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    multiply_add_eight<T>(a, b.quarter[half], b.quarter[half + 2], sums.quarter[2 * half],
                          sums.quarter[2 * half + 1]);
  }
  return sums;
}

// The same for operands in parts. The product of two second parts is too small to matter.
template <Narrow T, int Parts>
__device__ __forceinline__ Accumulator multiply_add(const Fragment (&a)[Parts],
                                                    const Fragment (&b)[Parts],
                                                    Accumulator sums = {}) {
  if constexpr (Parts == 2) sums = multiply_add<T>(a[1], b[0], multiply_add<T>(a[0], b[1], sums));
  return multiply_add<T>(a[0], b[0], sums);
}

}  // namespace assay::gpu::hopper
