// What the warpgroups of one block of the Hopper kernel share.
//
// A block takes one piece of a sequence, one value head and some columns of its state, in chunks of
// 64 rows. One or two groups carry the state, 64 columns each. Two more prepare what does not
// depend on the state, and take alternate chunks, so that each has twice as long.
#pragma once

#include <cuda.h>

#include "assay/gpu/delta/prefill_hopper_work.cuh"
#include "assay/gpu/hopper/inverse.cuh"
#include "assay/gpu/hopper/tile.cuh"

namespace assay::gpu::hopper {

inline constexpr int kPrepareGroups = 2;
// In place of a number of query rows: the pass that finds links, which reads no queries.
inline constexpr int kNoQueries = 0;

// `QueryRows` is a chunk's tokens, rounded up to 16, 32 or 64.
template <Narrow ElementType, int KeyDim, int QueryRows>
struct Config {
  using Element = ElementType;
  static constexpr int kKeyTiles = KeyDim / kTileColumns;
  static constexpr int kKeyBlocks = KeyDim / 16;
  static constexpr bool kHasOutputs = QueryRows != kNoQueries;
  static constexpr int kQueryRows = kHasOutputs ? QueryRows : 16;
  static constexpr int kQueryBlocks = kQueryRows / 16;
  // bf16 alone is too coarse for T, so what it drops is kept as a second matrix.
  static constexpr int kSolverParts = std::is_same_v<Element, Bf16> ? 2 : 1;

  // With K = 256 one group's state takes the registers of two, and the inputs twice the memory.
  static constexpr int kStateGroups = block_columns(KeyDim) / kTileColumns;
  static constexpr int kStages = kStateGroups * kPrepareGroups;
  static constexpr int kThreads = (kStateGroups + kPrepareGroups) * kGroupThreads;
  // For each thread. Together the groups use the whole register file.
  static constexpr int kStateRegisters = kStateGroups == 2 ? 176 : 256;
  static constexpr int kPrepareRegisters = kStateGroups == 2 ? 80 : 120;
};

struct Parameters {
  CUtensorMap q, k, v, o;
  DeltaPrefill arguments;
  Schedule schedule;
};

template <class C>
struct KeysAndQueries {
  SwizzledTile<kChunkRows> keys[C::kKeyTiles];
  SwizzledTile<C::kQueryRows> queries[C::kKeyTiles];
};

// q and k stay as they came. Their normalisation is part of these factors, as are gates and scale.
struct ChunkFactors {
  float recall[kChunkRows];  // e^G
  float write[kChunkRows];   // e^{G_last − G}
  float read[kChunkRows];    // scale · e^G, by token
  alignas(16) float decay;   // e^{G_last}
};

template <class C>
struct PreparedMatrices {
  SwizzledTile<kChunkRows> solver[C::kSolverParts];  // T diag(β)
  SwizzledTile<C::kQueryRows> scores;                // scale · Q Kᵀ ⊙ D
};

struct ChunkScalars {
  float row_gate[kChunkRows];  // G, in base 2
  float token_gate[kChunkRows];
  float beta[kChunkRows];
};

// A preparing group's own.
struct PrepareScratch {
  TriangularInverse inverse;
  ChunkScalars scalars[2];  // Of this chunk, and of its next.
  float key_factor[kChunkRows];
  float query_factor[kChunkRows];  // With the scale.
};

template <class C>
struct SharedMemory {
  // Chunk c uses index c % size of each array, in phase c / size of that index's barrier.
  KeysAndQueries<C> inputs[C::kStages];
  PreparedMatrices<C> matrices[kPrepareGroups];
  SwizzledTile<kChunkRows> values[C::kStateGroups][2];  // The outputs take their place.
  ChunkFactors factors[kPrepareGroups];
  PrepareScratch scratch[kPrepareGroups];

  Work work;  // Here it takes no registers.
  PhaseBarrier inputs_arrived[C::kStages];
  PhaseBarrier values_arrived[C::kStateGroups][2];
  PhaseBarrier prepared[kPrepareGroups];
  PhaseBarrier consumed[kPrepareGroups];
};

}  // namespace assay::gpu::hopper
