// What a block that finds one chunk's gradients works on: one warpgroup takes a key head's value
// heads in turn.
#pragma once

#include "assay/gpu/delta/hopper/gate_terms.cuh"

namespace assay::gpu::hopper {

struct GradientParameters {
  CUtensorMap q, k, e, x, d_o;  // Each moves a chunk's whole tokens.
  DeltaBackward arguments;
  BackwardBuffers buffers;
};

// 64 value channels.
template <int QueryRows>
struct ValueSlab {
  SwizzledTile<kChunkRows> x;  // d_v takes its place.
  SwizzledTile<kChunkRows> e;
  SwizzledTile<QueryRows> d_o;
};

// The value slabs follow it.
template <int KeyDim, int QueryRows>
struct GradientMemory {
  // Normalised in place. Their gradients then take their place.
  SwizzledTile<kChunkRows> keys[KeyDim / kTileColumns];
  SwizzledTile<QueryRows> queries[KeyDim / kTileColumns];
  SwizzledTile<kChunkRows> d_couplings;  // dM + dMᵀ
  SwizzledTile<QueryRows> d_scores;      // dP

  ChunkScalars scalars;
  ChunkFactors factors;  // With β, and recall with its minus.
  GateTerms gate_terms;
  MBarrier arrived;
};

// As a piece of one chunk, or of none if the block's slot lies in a gap.
__device__ inline Work chunk_of_block(const DeltaInputs& a) {
  const int slot = blockIdx.x / a.key_heads;
  const auto first_slot_of = [&](int sequence) {
    return first_chunk_slot(sequence, boundary(a, sequence), a.updates);
  };
  int sequence = 0;
  for (int end = static_cast<int>(a.sequences); end - sequence > 1;) {
    const int middle = (sequence + end) / 2;
    (first_slot_of(middle) <= slot ? sequence : end) = middle;
  }
  const TokenRange range = tokens_of(a, sequence);
  const int64_t chunk = slot - first_chunk_slot(sequence, range.begin, a.updates);
  Work work{};
  work.first_slot = slot;
  work.key_head = blockIdx.x % a.key_heads;
  work.chunk_tokens = kChunkRows / a.updates;
  const int64_t first_token = range.begin + chunk * work.chunk_tokens;
  if (chunk < 0 || first_token >= range.end) return work;
  work.chunks = 1;
  work.first_token = static_cast<int>(first_token);
  work.tokens = static_cast<int>(min(range.end - first_token, int64_t{work.chunk_tokens}));
  return work;
}

}  // namespace assay::gpu::hopper
