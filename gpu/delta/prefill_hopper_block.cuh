// What the warpgroups of one block of the Hopper kernel share.
//
// A block takes one sequence, one value head and up to 128 of its channels, in chunks of 64 rows.
// Two groups carry the state, 64 channels each. Two more prepare what does not depend on the state,
// and take alternate chunks, so that each has twice as long.
#pragma once

#include <cuda.h>

#include "assay/gpu/delta/prefill_sequence.cuh"
#include "assay/gpu/hopper/inverse.cuh"
#include "assay/gpu/hopper/tile.cuh"

namespace assay::gpu::hopper {

inline constexpr int kChunkRows = 64;
inline constexpr int kStateGroups = 2;
inline constexpr int kPrepareGroups = 2;
inline constexpr int kBlockThreads = (kStateGroups + kPrepareGroups) * kGroupThreads;
inline constexpr int kBlockChannels = kStateGroups * kTileColumns;

template <Narrow ElementType, int KeyDim, int QueryRows>
struct Config {
  using Element = ElementType;
  static constexpr int kKeyTiles = KeyDim / kTileColumns;
  static constexpr int kKeyBlocks = KeyDim / 16;
  static constexpr int kQueryRows = QueryRows;  // A chunk's tokens, rounded up to 16, 32 or 64.
  static constexpr int kQueryBlocks = QueryRows / 16;
  // bf16 alone is too coarse for T, so what it drops is kept as a second matrix.
  static constexpr int kSolverParts = std::is_same_v<Element, Bf16> ? 2 : 1;
};

struct Parameters {
  CUtensorMap q, k, v, o;
  DeltaPrefill arguments;
};

// This block's share.
struct Work {
  __device__ explicit Work(const DeltaPrefill& a) {
    const int slabs = (a.value_dim + kBlockChannels - 1) / kBlockChannels;
    first_channel = blockIdx.x % slabs * kBlockChannels;
    state_groups = min(kStateGroups, (a.value_dim - first_channel) / kTileColumns);
    head = blockIdx.x / slabs % a.value_heads;
    key_head = head / (a.value_heads / a.key_heads);
    sequence = blockIdx.x / slabs / a.value_heads;
    const TokenRange range = tokens_of(a, sequence);
    first_token = static_cast<int>(range.begin);
    tokens = static_cast<int>(range.end - range.begin);
    chunk_tokens = kChunkRows / a.updates;
    chunks = (tokens + chunk_tokens - 1) / chunk_tokens;
  }

  __device__ int token_of(int chunk) const { return first_token + chunk * chunk_tokens; }
  // From the start of a chunk to the end of the sequence.
  __device__ int tokens_left(int chunk) const { return tokens - chunk * chunk_tokens; }

  int sequence, head, key_head, first_channel;
  int state_groups;
  int first_token, tokens;
  int chunk_tokens;  // A chunk holds whole tokens, so with 3 updates its last row is idle.
  int chunks;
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

// A preparing group's own.
struct PrepareScratch {
  TriangularInverse inverse;
  float row_gate[kChunkRows];  // G, in base 2
  float token_gate[kChunkRows];
  float beta[kChunkRows];
  float key_factor[kChunkRows];
  float query_factor[kChunkRows];  // With the scale.
};

template <class C>
struct SharedMemory {
  static constexpr int kStages = 2 * kPrepareGroups;

  // Chunk c uses index c % size of each array, in phase c / size of that index's barrier.
  KeysAndQueries<C> inputs[kStages];
  PreparedMatrices<C> matrices[kPrepareGroups];
  SwizzledTile<kChunkRows> values[kStateGroups][2];  // The outputs take their place.
  ChunkFactors factors[kPrepareGroups];
  PrepareScratch scratch[kPrepareGroups];

  Work work;  // Here it takes no registers.
  PhaseBarrier inputs_arrived[kStages];
  PhaseBarrier values_arrived[kStateGroups][2];
  PhaseBarrier prepared[kPrepareGroups];
  PhaseBarrier consumed[kPrepareGroups];
};

}  // namespace assay::gpu::hopper
