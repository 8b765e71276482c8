// One block's share of a pass.
#pragma once

#include "assay/gpu/delta/kernels.h"
#include "assay/gpu/delta/sequence.cuh"

namespace assay::gpu::hopper {

enum class Pass : uint8_t {
  links,    // Finds M and B of pieces.
  outputs,  // The forward pass proper.
  // For the backward pass. The first solves for e = u/β, and has (I + L diag(β))⁻¹ for its solver,
  // where A = diag(β) L. The second runs from the last chunk to the first, and has T.
  checkpoints,
  adjoint,
};

__host__ __device__ constexpr bool has_queries(Pass pass) {
  return pass == Pass::outputs || pass == Pass::adjoint;
}

// Chunks are counted in the order in which the pass takes them.
struct Work {
  __device__ int token_of(int chunk) const { return first_token + chunk * step; }
  // From the start of a chunk to the end of the piece.
  __device__ int tokens_left(int chunk) const { return tokens - chunk * step; }
  __device__ int tokens_in(int chunk) const { return min(tokens_left(chunk), chunk_tokens); }

  __device__ void reverse() {
    first_slot += chunks - 1;
    first_token = token_of(chunks - 1);
    tokens = tokens_left(chunks - 1);
    step = -step;
  }

  Strided<const float, 2> state_before;  // Null: zeros.
  Strided<float, 2> state_after;         // Null: not wanted.
  bool finds_matrix;                     // M: it starts from the identity, and all values are 0.
  int head, key_head, first_column;
  int columns;  // 0 if the block has nothing to do.
  int first_token, tokens;
  int chunk_tokens;  // A chunk holds whole tokens, so with 3 updates its last row is idle.
  int step;          // From one chunk's first token to the next's.
  int chunks;
  int first_slot;  // Among the backward pass's checkpoints.
};

class WorkFinder {
 public:
  __device__ WorkFinder(const DeltaPrefill& arguments, const Schedule& schedule, int columns)
      : a_(arguments), schedule_(schedule), columns_(columns) {}

  // Blocks go by piece, then head, then columns.
  __device__ Work outputs() const {
    const int slabs = slabs_of(a_.value_dim);
    const int index = blockIdx.x / slabs / a_.value_heads;
    Piece piece{index, 0, 0, kNoLink, kNoLink, 0};
    if (schedule_.pieces == nullptr) {
      const TokenRange range = tokens_of(a_, index);
      piece.first_token = static_cast<int>(range.begin);
      piece.tokens = static_cast<int>(range.end - range.begin);
    } else if (index < schedule_.counts->pieces) {
      piece = schedule_.pieces[index];
    } else {
      return {};
    }
    Work work = of(piece, blockIdx.x / slabs % a_.value_heads, blockIdx.x % slabs, a_.value_dim);
    if (piece.link_before != kNoLink) {
      const Strided<float, 2> stored =
          link(schedule_.offsets, piece.link_before, work.head, a_.value_dim);
      work.state_before = {stored.data, {stored.stride[0], stored.stride[1]}};
    }
    if (piece.link_after == kNoLink)
      work.state_after = head_of(a_.final_state, piece.sequence, work.head);
    return work;
  }

  // Likewise, with the columns of M after those of B.
  __device__ Work links() const {
    const int value_slabs = slabs_of(a_.value_dim);
    const int slabs = value_slabs + slabs_of(a_.key_dim);
    const int index = blockIdx.x / slabs / a_.value_heads;
    if (index >= schedule_.counts->links) return {};
    const Piece piece = schedule_.links[index];
    const int slab = blockIdx.x % slabs;
    const bool finds_matrix = slab >= value_slabs;
    // The first link starts from the initial state, so its B is the state itself.
    if (finds_matrix && piece.link_before == kNoLink) return {};
    const int width = finds_matrix ? a_.key_dim : a_.value_dim;
    Work work = of(piece, blockIdx.x / slabs % a_.value_heads,
                   finds_matrix ? slab - value_slabs : slab, width);
    work.finds_matrix = finds_matrix;
    work.state_after =
        link(finds_matrix ? schedule_.matrices : schedule_.offsets, index, work.head, width);
    return work;
  }

 private:
  __device__ int slabs_of(int width) const { return (width - 1) / columns_ + 1; }

  template <class Float>
  __device__ static Strided<Float, 2> head_of(const Strided<Float, 4>& states, int sequence,
                                              int head) {
    if (states.data == nullptr) return {};
    return {states.data + offset(states, sequence, head), {states.stride[2], states.stride[3]}};
  }

  __device__ Strided<float, 2> link(float* all, int index, int head, int width) const {
    return {all + (int64_t{index} * a_.value_heads + head) * a_.key_dim * width, {width, 1}};
  }

  __device__ Work of(const Piece& piece, int head, int slab, int width) const {
    Work work{};
    if (piece.link_before == kNoLink)
      work.state_before = head_of(a_.initial_state, piece.sequence, head);
    work.head = head;
    work.key_head = key_head_of(a_, head);
    work.first_column = slab * columns_;
    work.columns = min(columns_, width - work.first_column);
    work.first_token = piece.first_token;
    work.tokens = piece.tokens;
    work.step = work.chunk_tokens = kChunkRows / a_.updates;
    work.first_slot =
        static_cast<int>(first_chunk_slot(piece.sequence, piece.first_token, a_.updates));
    work.chunks = (piece.tokens + work.chunk_tokens - 1) / work.chunk_tokens;
    return work;
  }

  const DeltaPrefill& a_;
  const Schedule& schedule_;
  int columns_;  // Of a block.
};

}  // namespace assay::gpu::hopper
