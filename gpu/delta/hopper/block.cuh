// What the warpgroups of one block share, in any pass along a sequence.
//
// A block takes one piece of a sequence, one value head and some columns of its state, in chunks of
// 64 rows. One or two groups carry the state, 64 columns each. Two more prepare what does not
// depend on the state, and take alternate chunks, so that each has twice as long.
#pragma once

#include <cuda.h>

#include "assay/gpu/delta/hopper/forgetting.cuh"
#include "assay/gpu/delta/hopper/work.cuh"
#include "assay/gpu/hopper/inverse.cuh"
#include "assay/gpu/hopper/tile.cuh"

namespace assay::gpu::hopper {

inline constexpr int kPrepareGroups = 2;

// `QueryRows` is a chunk's tokens, rounded up to 16, 32 or 64. With `Precise`, every operand but q
// and k, which are exact, is a sum of two 16-bit numbers.
template <Pass Which, Narrow ElementType, int KeyDim, int QueryRows, bool Precise = false>
struct Config {
  using Element = ElementType;
  static constexpr Pass kPass = Which;
  static constexpr bool kHasQueries = has_queries(Which);
  static constexpr int kKeyTiles = KeyDim / kTileColumns;
  static constexpr int kKeyBlocks = KeyDim / 16;
  static constexpr int kQueryRows = QueryRows;
  static constexpr int kQueryBlocks = kQueryRows / 16;
  // The adjoint pass has d_o in place of v.
  static constexpr bool kValuesByToken = Which == Pass::adjoint;
  static constexpr int kValueRows = kValuesByToken ? QueryRows : kChunkRows;
  static constexpr int kParts = Precise ? 2 : 1;
  // bf16 alone is too coarse for T, so what it drops is always kept as a second matrix.
  static constexpr int kSolverParts = std::is_same_v<Element, Bf16> ? 2 : kParts;

  static constexpr int kStateGroups = block_columns(KeyDim, Precise) / kTileColumns;
  // Of keys and queries: twice as many as the groups work on, where shared memory has room.
  static constexpr int kStages =
      (KeyDim == 256 || (Precise && KeyDim * QueryRows == 128 * 64) ? 1 : 2) * kPrepareGroups;
  static constexpr int kThreads = (kStateGroups + kPrepareGroups) * kGroupThreads;
  // For each thread. Together the groups use the whole register file.
  static constexpr int kStateRegisters = kStateGroups == 2 ? 176 : 256;
  static constexpr int kPrepareRegisters = kStateGroups == 2 ? 80 : 120;
};

struct Parameters {
  CUtensorMap q, k, v, o;
  DeltaPrefill arguments;
  Schedule schedule;
  Fragment* checkpoints;  // Where the backward pass's sweeps leave each chunk's state.
  int multiprocessors;
};

// Such a pass has no results but the state after its piece.
template <Pass Which>
__host__ __device__ bool finds_links(const Parameters& parameters) {
  return Which == Pass::links || (Which == Pass::adjoint && parameters.checkpoints == nullptr);
}

template <class C>
struct KeysAndQueries {
  SwizzledTile<kChunkRows> keys[C::kKeyTiles];
  SwizzledTile<C::kQueryRows> queries[C::kKeyTiles];
};

// q and k stay as they came. Their normalisation is part of these factors, as are gates and scale.
// So is β.
struct ChunkFactors {
  float recall[kChunkRows];  // e^G
  float write[kChunkRows];   // e^{G_last − G}
  float read[kChunkRows];    // scale · e^G, by token
  alignas(16) float decay;   // e^{G_last}
};

template <class C>
struct PreparedMatrices {
  SwizzledTile<kChunkRows> solver[C::kSolverParts];  // The Pass says what it inverts.
  SwizzledTile<C::kQueryRows> scores[C::kParts];     // scale · Q Kᵀ ⊙ D, and forwards · diag(β)
};

struct ChunkScalars {
  float row_gate[kChunkRows];  // G, in base 2
  float token_gate[kChunkRows];
  float beta[kChunkRows];
};

// Where a piece has one head's gates, or its β.
struct alignas(16) ScalarSource {
  const char* end;
  int64_t stride;  // In bytes.
  int size;
  int per_token;  // 0 if there are none.
  int chunk_rows;
};

// A preparing group's own.
template <class C>
struct PrepareScratch {
  TriangularInverse<C::kParts> inverse;
  ScalarSource sources[4];  // By warp.
  ChunkScalars scalars[2];  // Of this chunk, and of its next.
  float key_factor[kChunkRows];
  float key_factor_with_beta[kChunkRows];  // Only with l2norm.
  float query_factor[kChunkRows];          // With the scale.
};

template <class C>
struct SharedMemory {
  // Chunk c uses index c % size of each array, in phase c / size of that index's barrier.
  KeysAndQueries<C> inputs[C::kStages];
  PreparedMatrices<C> matrices[kPrepareGroups];
  SwizzledTile<kChunkRows> values[C::kStateGroups][2];  // The outputs take their place.
  ChunkFactors factors[kPrepareGroups];
  PrepareScratch<C> scratch[kPrepareGroups];

  float gate_sums[C::kThreads / kLanesForGates];
  // Here they take no registers. The second is that of a block which will start about when this one
  // ends, and has no chunks if there is none.
  Work work, successor;
  MBarrier inputs_arrived[C::kStages];
  MBarrier values_arrived[C::kStateGroups][2];
  MBarrier prepared[kPrepareGroups];
  MBarrier consumed[kPrepareGroups];
};

}  // namespace assay::gpu::hopper
