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

// Doubles the size of the inverted diagonal blocks three times: T ← T − T A' T, where A' is the
// part of A that joins each pair of them.
__device__ __forceinline__ Sums invert_block(const Sums& a) {
  const auto joining = [&](int size) {
    return transformed(a, [size](int row, int column, float x) {
      return row > column && (row ^ column) / size == 1 ? -x : 0.0F;
    });
  };
  Sums t =
      transformed(joining(1), [](int row, int column, float x) { return row == column ? 1 : x; });
#pragma unroll
  for (int size = 2; size < 16; size *= 2) {
    const Fragment known = narrowed<Fp16>(t);
    const Sums left = multiply_add<Fp16>(known, transposed(narrowed<Fp16>(joining(size))));
    t = multiply_add<Fp16>(narrowed<Fp16>(left), transposed(known), t);
  }
  return t;
}

// Lives in shared memory. It must not be used again before the group has passed another barrier.
class TriangularInverse {
 public:
  // On entry `blocks` holds this warp's blocks of A up to the diagonal, where only the strictly
  // lower part is read. On return it holds those of T.
  __device__ void invert(Sums (&blocks)[4], int group, int warp) {
    Sums diagonal = blocks[0];
#pragma unroll
    for (int j = 0; j < 3; ++j) {
      if (j < warp) {
        shared(warp, j) = transposed(narrowed<Fp16>(blocks[j]));
        diagonal = blocks[j + 1];
      }
    }
    diagonal = invert_block(diagonal);
    shared(warp, warp) = transposed(narrowed<Fp16>(diagonal * -1.0F));
    sync_group(group);

#pragma unroll
    for (Sums& block : blocks) block = {};
#pragma unroll
    for (int m = 3; m >= 0; --m) {
      if (m > warp) continue;
      blocks[m] =
          m == warp ? diagonal : multiply_add<Fp16>(narrowed<Fp16>(blocks[m]), shared(m, m));
      const Fragment done = narrowed<Fp16>(blocks[m]);
#pragma unroll
      for (int j = m - 1; j >= 0; --j)
        blocks[j] = multiply_add<Fp16>(done, shared(m, j), blocks[j]);
    }
  }

 private:
  // A_mjᵀ below the diagonal, and −T_mmᵀ on it.
  __device__ Fragment& shared(int m, int j) { return blocks_[m * (m + 1) / 2 + j][lane_index()]; }

  Fragment blocks_[10][32];
};

}  // namespace assay::gpu::hopper
