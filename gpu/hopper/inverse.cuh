// T = (I + A)⁻¹ for a strictly lower triangular 64 × 64 matrix A, by one warpgroup.
//
// Warp w holds block row w of both. It inverts its diagonal block, and then substitutes leftwards:
// T (I + A) = I gives T_wj = −(Σ_{m>j} T_wm A_mj) T_jj. A power series would cancel on repeated
// keys. Operands are fp16 whatever the inputs are, since with bf16's 8 bits the recurrence can
// diverge.
#pragma once

#include "assay/gpu/hopper/fragment.cuh"
#include "assay/gpu/hopper/sync.cuh"

namespace assay::gpu::hopper {

// By elimination in fp32, a row at a time. Tensor cores would take fewer instructions, but each of
// theirs waits behind the other groups' long products.
__device__ __forceinline__ Accumulator invert_block(const Accumulator& a) {
  const Accumulator minus =
      transformed(a, [](int row, int column, float x) { return row > column ? -x : 0.0F; });
  Accumulator t =
      transformed({}, [](int row, int column, float) { return row == column ? 1.0F : 0.0F; });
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
#pragma unroll
  for (int m = 0; m < 8; ++m) {
    const float2 row = row_of(t.quarter[0], m);
    if (m < 7) add(t.quarter[0], column_of(minus.quarter[0], m), row);
    add(t.quarter[1], column_of(minus.quarter[1], m), row);
  }
#pragma unroll
  for (int m = 0; m < 7; ++m) {
    const float factor = column_of(minus.quarter[3], m);
    add(t.quarter[1], factor, row_of(t.quarter[1], m));
    add(t.quarter[3], factor, row_of(t.quarter[3], m));
  }
  return t;
}

// Lives in shared memory. It must not be used again before the group has passed another barrier.
// Each operand is a sum of `Parts` fp16 numbers.
template <int Parts = 1>
class TriangularInverse {
 public:
  // On entry `blocks` holds this warp's blocks of A up to the diagonal, where only the strictly
  // lower part is read. On return it holds those of T.
  __device__ void invert(Accumulator (&blocks)[4], int group, int warp) {
    Accumulator diagonal = blocks[0];
#pragma unroll
    for (int j = 0; j < 3; ++j) {
      if (j < warp) {
        share(warp, j, blocks[j]);
        diagonal = blocks[j + 1];
      }
    }
    diagonal = invert_block(diagonal);
    share(warp, warp, diagonal * -1.0F);
    sync_group(group);

#pragma unroll
    for (Accumulator& block : blocks) block = {};
#pragma unroll
    for (int m = 3; m >= 0; --m) {
      if (m > warp) continue;
      blocks[m] = m == warp ? diagonal : times_shared(blocks[m], m, m, {});
#pragma unroll
      for (int j = m - 1; j >= 0; --j) blocks[j] = times_shared(blocks[m], m, j, blocks[j]);
    }
  }

 private:
  // A_mjᵀ below the diagonal, and −T_mmᵀ on it.
  __device__ Fragment& shared(int m, int j, int part) {
    return blocks_[m * (m + 1) / 2 + j][part][lane_index()];
  }

  __device__ void share(int m, int j, const Accumulator& block) {
    Fragment parts[Parts];
    split<Fp16>(block, parts);
#pragma unroll
    for (int part = 0; part < Parts; ++part) shared(m, j, part) = transposed(parts[part]);
  }

  __device__ Accumulator times_shared(const Accumulator& left, int m, int j,
                                      const Accumulator& sums) {
    Fragment a[Parts];
    Fragment b[Parts];
    split<Fp16>(left, a);
#pragma unroll
    for (int part = 0; part < Parts; ++part) b[part] = shared(m, j, part);
    return multiply_add<Fp16>(a, b, sums);
  }

  Fragment blocks_[10][Parts][32];
};

}  // namespace assay::gpu::hopper
