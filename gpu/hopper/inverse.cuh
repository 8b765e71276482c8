// T = (I + A)⁻¹ for a strictly lower triangular 64 × 64 matrix A, by one warpgroup.
//
// Warp w finds block row w of T. It inverts its diagonal block, and then substitutes leftwards:
// T (I + A) = I gives T_wj = −(Σ_{m>j} T_wm A_mj) T_jj. A power series would cancel on repeated
// keys. Operands are fp16 whatever the inputs are, since with bf16's 8 bits the recurrence can
// diverge.
#pragma once

#include "assay/gpu/hopper/fragment.cuh"
#include "assay/gpu/hopper/sync.cuh"

namespace assay::gpu::hopper {

// Reads only the strictly lower part. By elimination in fp32: tensor cores would take fewer
// instructions, but each of theirs waits behind the other groups' long products.
__device__ __forceinline__ Accumulator invert_block(const Accumulator& a) {
  const Accumulator minus =
      transformed(a, [](int row, int column, float x) { return row > column ? -x : 0.0F; });
  Accumulator t = minus;  // It becomes T − I.
  auto& [top, corner, unused, bottom] = t.quarter;
  // Of one quarter: its row m at this lane's columns, and its column m at this lane's row.
  const auto row_of = [](float2 pair, int m) {
    return float2{__shfl_sync(kWholeWarp, pair.x, 4 * m + lane_index() % 4),
                  __shfl_sync(kWholeWarp, pair.y, 4 * m + lane_index() % 4)};
  };
  const auto column_of = [](float2 pair, int m) {
    return __shfl_sync(kWholeWarp, m % 2 == 0 ? pair.x : pair.y, m / 2, 4);
  };
  const auto add = [](float2& to, float factor, float2 row) {
    to = {fmaf(factor, row.x, to.x), fmaf(factor, row.y, to.y)};
  };
  // The two triangles side by side. The corner is multiplied by the top one's inverse on the way.
#pragma unroll
  for (int m = 1; m < 8; ++m) {
    const float2 row = row_of(top, m);
    if (m < 7) {
      add(top, column_of(minus.quarter[0], m), row);
      add(bottom, column_of(minus.quarter[3], m), row_of(bottom, m));
    }
    add(corner, column_of(minus.quarter[1], m), row);
  }
  const float2 half_done = corner;
#pragma unroll
  for (int m = 0; m < 7; ++m) add(corner, column_of(bottom, m), row_of(half_done, m));
  return transformed(t, [](int row, int column, float x) { return row == column ? 1.0F : x; });
}

// Lives in shared memory. It must not be used again before the group has passed another barrier.
// Each operand is a sum of `Parts` fp16 numbers.
template <int Parts = 1>
class TriangularInverse {
 public:
  // Any warp gives each block below the diagonal, transposed.
  __device__ void set_block(int m, int j, const Accumulator& transposed_block) {
    Fragment parts[Parts];
    split<Fp16>(transposed_block, parts);
#pragma unroll
    for (int part = 0; part < Parts; ++part) shared(m, j, part) = paired(parts[part]);
  }

  // Each warp gives its own diagonal block of A, and gets that of T.
  __device__ Accumulator invert_diagonal(int warp, const Accumulator& block) {
    const Accumulator inverse = invert_block(block);
    Fragment parts[Parts];
    split<Fp16>(inverse * -1.0F, parts);
#pragma unroll
    for (int part = 0; part < Parts; ++part)
      shared(warp, warp, part) = paired(transposed(parts[part]));
    return inverse;
  }

  // After a barrier. Calls take(j, block) with this warp's blocks of T, from the diagonal
  // leftwards.
  template <class Take>
  __device__ void substitute(int warp, const Accumulator& diagonal, Take take) {
    // By distance from the diagonal, so that all warps run the same code, and some stop early.
    Factor found[3];
    Accumulator block = diagonal;
#pragma unroll
    for (int distance = 0; distance < 4; ++distance) {
      take(warp - distance, block);
      if (distance == 3 || distance == warp) return;
      split<Fp16>(block, found[distance]);
      const int j = warp - distance - 1;
      Accumulator sums{};
#pragma unroll
      for (int i = 0; i <= distance; ++i) sums = times_shared(found[i], warp - i, j, sums);
      Factor left;
      split<Fp16>(sums, left);
      block = times_shared(left, j, j, {});
    }
  }

 private:
  using Factor = Fragment[Parts];

  // A product wants a right operand's quarters 0 and 2 in adjacent registers, so they are stored
  // so. This is its own inverse.
  __device__ static Fragment paired(Fragment f) {
    return {{f.quarter[0], f.quarter[2], f.quarter[1], f.quarter[3]}};
  }

  // A_mjᵀ below the diagonal, and −T_mmᵀ on it.
  __device__ Fragment& shared(int m, int j, int part) {
    return blocks_[m * (m + 1) / 2 + j][part][lane_index()];
  }

  __device__ Accumulator times_shared(const Factor& left, int m, int j, const Accumulator& sums) {
    Factor right;
#pragma unroll
    for (int part = 0; part < Parts; ++part) right[part] = paired(shared(m, j, part));
    return multiply_add<Fp16>(left, right, sums);
  }

  Fragment blocks_[10][Parts][32];
};

}  // namespace assay::gpu::hopper
