// One block's share of a pass.
#pragma once

#include "assay/gpu/delta/kernels.h"
#include "assay/gpu/hopper/swizzle.h"
#include "assay/gpu/stream/sequence.cuh"

namespace assay::gpu::hopper {

// With A = diag(β) L, those that go forwards solve for e = u/β, by (I + L diag(β))⁻¹.
enum class Pass : uint8_t {
  links,    // Finds M and B of pieces.
  outputs,  // The forward pass proper.
  // For the backward pass. The first keeps e. The second runs from the last chunk to the first, and
  // has T = (I + A)⁻¹ for its solver. Without a place for checkpoints it finds C of pieces.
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

  // Starts from zeros at a later chunk.
  __device__ void skip(int count) {
    state_before = {};
    first_token = token_of(count);
    tokens = tokens_left(count);
    chunks -= count;
  }

  Strided<const float, 2> state_before;  // Null: zeros.
  Strided<float, 2> state_after;         // Null: not wanted.
  // Not null if the block finds M: it then starts from the identity, and all values are 0.
  bool* has_matrix;
  int head, key_head, first_column;
  int columns;  // 0 if the block has nothing to do.
  int first_token, tokens;
  int chunk_tokens;  // A chunk holds whole tokens, so with 3 updates its last row is idle.
  int step;          // From one chunk's first token to the next's.
  int chunks;
  int first_slot;  // Among the backward pass's checkpoints.
};

// In the adjoint pass, the arguments' initial state is the final state's gradient, and so on.
template <bool IsAdjoint>
class WorkFinder {
 public:
  __device__ WorkFinder(const DeltaPrefill& arguments, const Schedule& schedule, int columns)
      : a_(arguments), schedule_(schedule), columns_(columns) {}

  // Blocks go by piece, then head, then columns.
  __device__ Work in_pieces(int block, int multiprocessors) {
    const bool has_plan = schedule_.pieces != nullptr;
    const int pieces = has_plan ? schedule_.counts->pieces : static_cast<int>(a_.sequences);
    // A block that carries fewer columns is faster, if each still gets a multiprocessor.
    if (pieces * a_.value_heads * (a_.value_dim / kTileColumns) <= multiprocessors)
      columns_ = kTileColumns;
    const Place place = place_of(block, a_.value_dim);
    if (place.index >= pieces) return {};
    const Piece piece = has_plan ? schedule_.pieces[place.index] : whole_sequence(place.index);
    Work work = of(piece, place, a_.value_dim);
    if (entry_of(piece) != kNoLink) {
      const Strided<float, 2> stored = at_link(states(), entry_of(piece), place.head, a_.value_dim);
      work.state_before = {stored.data, {stored.stride[0], stored.stride[1]}};
    }
    if ((IsAdjoint ? piece.link_before : piece.link_after) == kNoLink)
      work.state_after = head_of(a_.final_state, piece.sequence, work.head);
    return work;
  }

  // Likewise by link. The blocks for M come last, since they often have nothing to do.
  __device__ Work in_links() const {
    const int links = schedule_.counts->links;
    const int state_blocks = links * a_.value_heads * slabs_of(a_.value_dim);
    const bool finds_matrix = !IsAdjoint && blockIdx.x >= state_blocks;
    const int width = finds_matrix ? a_.key_dim : a_.value_dim;
    const Place place = place_of(blockIdx.x - (finds_matrix ? state_blocks : 0), width);
    if (place.index >= links) return {};
    const Link& link = schedule_.links[place.index];
    const Piece piece = IsAdjoint ? link.after : link.before;
    Work work = of(piece, place, width);
    work.state_after =
        at_link(finds_matrix ? schedule_.matrices : states(), place.index, place.head, width);
    if (!finds_matrix) return work;
    work.has_matrix = schedule_.has_matrix + place.index * a_.value_heads + place.head;
    if (piece.link_before != kNoLink) return work;
    // The first piece starts from the initial state, so its B is the state itself.
    *work.has_matrix = false;
    return {};
  }

 private:
  struct Place {
    int index, head, slab;
  };

  __device__ int slabs_of(int width) const { return (width - 1) / columns_ + 1; }
  __device__ Place place_of(int block, int width) const {
    const int slabs = slabs_of(width);
    return {block / slabs / a_.value_heads, block / slabs % a_.value_heads, block % slabs};
  }
  __device__ float* states() const { return IsAdjoint ? schedule_.d_states : schedule_.states; }
  __device__ static int entry_of(const Piece& piece) {
    return IsAdjoint ? piece.link_after : piece.link_before;
  }

  __device__ Piece whole_sequence(int index) const {
    const TokenRange range = tokens_of(a_, index);
    return {index, static_cast<int>(range.begin), static_cast<int>(range.end - range.begin),
            kNoLink, kNoLink};
  }

  template <class Float>
  __device__ static Strided<Float, 2> head_of(const Strided<Float, 4>& states, int sequence,
                                              int head) {
    if (states.data == nullptr) return {};
    return {states.data + offset(states, sequence, head), {states.stride[2], states.stride[3]}};
  }

  __device__ Strided<float, 2> at_link(float* all, int index, int head, int width) const {
    return {all + (int64_t{index} * a_.value_heads + head) * a_.key_dim * width, {width, 1}};
  }

  __device__ Work of(const Piece& piece, const Place& place, int width) const {
    Work work{};
    if (entry_of(piece) == kNoLink)
      work.state_before = head_of(a_.initial_state, piece.sequence, place.head);
    work.head = place.head;
    work.key_head = key_head_of(a_, place.head);
    work.first_column = place.slab * columns_;
    work.columns = min(columns_, width - work.first_column);
    work.first_token = piece.first_token;
    work.tokens = piece.tokens;
    work.step = work.chunk_tokens = kChunkRows / a_.updates;
    work.first_slot =
        static_cast<int>(first_chunk_slot(piece.sequence, piece.first_token, a_.updates));
    work.chunks = (piece.tokens + work.chunk_tokens - 1) / work.chunk_tokens;
    if (IsAdjoint) work.reverse();
    return work;
  }

  const DeltaPrefill& a_;
  const Schedule& schedule_;
  int columns_;  // Of a block.
};

}  // namespace assay::gpu::hopper
