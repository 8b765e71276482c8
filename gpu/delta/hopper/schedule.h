// How the Hopper kernel's blocks share a batch. This compiles for the host too, where it is tested.
//
// A block runs one piece of one head from start to end. So that long sequences do not leave most of
// the card idle, they are cut into pieces. A piece acts on the state as S ↦ M S + B, so:
//
//   1. a pass with no outputs finds M and B for each piece that has a successor;
//   2. a small kernel chains them, which gives the state at every *link* between two pieces;
//   3. the main pass runs all pieces side by side, longest first.
//
// The state's gradient crosses a piece as dS ↦ Mᵀ dS + C, so the backward pass also finds C for
// each piece that has a predecessor, and chains in both directions.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace assay::gpu::hopper {

inline constexpr int kChunkRows = 64;
// A batch of more sequences is run in its own order, and uncut.
inline constexpr int kMostScheduledSequences = 1024;
inline constexpr int kMostLinks = 256;
inline constexpr int kNoLink = -1;

struct Piece {
  int sequence;
  int first_token;
  int tokens;
  int link_before;  // Without one, the piece starts its sequence.
  int link_after;   // Without one, it ends it.
};

struct Link {
  Piece before;
  Piece after;
};

// What the schedule depends on, apart from the lengths.
struct Capacity {
  int multiprocessors;
  int output_blocks;  // For one piece of all heads.
  int matrix_blocks;  // For M of one link of all heads. B takes as many as the outputs.
  int links;          // That the workspace has room for.
  bool eager;         // Cut as finely as there is room for, even where that is slower.
  int sweeps = 1;     // Along each piece. The backward pass makes two.
};

__host__ __device__ constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

__host__ __device__ constexpr int pieces_of(int chunks, int longest_piece) {
  return chunks <= longest_piece ? 1 : (chunks + longest_piece - 1) / longest_piece;
}

// Where piece `index` of `pieces` starts. Their lengths differ by one chunk at most.
__host__ __device__ constexpr int first_chunk_of(int index, int pieces, int chunks) {
  return static_cast<int>(int64_t{chunks} * index / pieces);
}

// Adds up what it takes to run a batch in pieces of at most `longest_piece` chunks.
class Estimate {
 public:
  static constexpr float kImpossible = 1e30F;

  __host__ __device__ explicit Estimate(int longest_piece) : longest_piece_(longest_piece) {}

  __host__ __device__ void add_sequence(int chunks) {
    const int pieces = pieces_of(chunks, longest_piece_);
    total_ += static_cast<float>(chunks) + kStartUp * static_cast<float>(pieces);
    links_ += pieces - 1;
    cut_sequences_ += pieces > 1 ? 1 : 0;
    long_pieces_ += pieces > 1 || 4 * int64_t{chunks} > 3 * int64_t{longest_piece_} ? pieces : 0;
  }

  // In units of one chunk of the main pass. It assumes gates that forget nothing: a plan that read
  // them would let a later token change an earlier one's rounding.
  __host__ __device__ float time(const Capacity& c) const {
    if (links_ > c.links) return kImpossible;
    const auto longest = static_cast<float>(longest_piece_);
    if (c.eager) return longest;
    const auto waves = [&](int64_t blocks) {
      return static_cast<float>(divide_up(blocks, c.multiprocessors));
    };
    const float shared =
        total_ * static_cast<float>(c.output_blocks) / static_cast<float>(c.multiprocessors);
    const float serial = waves(int64_t{long_pieces_} * c.output_blocks) * (longest + kStartUp);
    // A sequence's first link starts from a known state, so it needs no M.
    const int64_t state_blocks = int64_t{links_} * c.output_blocks;
    const float linking =
        (waves(state_blocks + int64_t{links_ - cut_sequences_} * c.matrix_blocks) +
         (c.sweeps == 2 ? waves(state_blocks) : 0)) *
        (kLinkChunk * longest + kStartUp);
    const float chaining = links_ == 0 ? 0
                                       : kStartUp + kChainStep * static_cast<float>(links_) /
                                                        static_cast<float>(cut_sequences_);
    return static_cast<float>(c.sweeps) * (shared > serial ? shared : serial) + linking + chaining;
  }

 private:
  // Rough costs on Hopper: filling a block's pipeline, a chunk without outputs, and one link.
  static constexpr float kStartUp = 3;
  static constexpr float kLinkChunk = 0.75F;
  static constexpr float kChainStep = 0.5F;

  int longest_piece_;
  float total_ = 0;
  int links_ = 0;
  int cut_sequences_ = 0;
  int long_pieces_ = 0;
};

// The longest sequence is tried in 1 to this many pieces.
inline constexpr int kMostPieces = 128;

// The schedule and the links, in the caller's workspace. A null `pieces` means one for each
// sequence.
struct Schedule {
  struct Counts {
    int pieces;
    int links;
  };

  Capacity capacity;
  Counts* counts = nullptr;
  Piece* pieces = nullptr;  // Longest first.
  Link* links = nullptr;    // A sequence's are adjacent, and in order.
  // [links, HV]. False where no state crosses the piece before the link: it is its sequence's
  // first, or its gates forget.
  bool* has_matrix = nullptr;
  float* matrices = nullptr;  // [links, HV, K, K]: M of the piece before the link.
  float* states = nullptr;    // [links, HV, K, V]: that piece's B, and once chained the state.
  float* d_states = nullptr;  // The same: the next piece's C, and once chained the gradient.
};

}  // namespace assay::gpu::hopper
