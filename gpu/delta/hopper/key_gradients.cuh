// The epilogue of d_q and d_k: sums them over a key head's value heads, and goes back through
// `l2norm`. The sum so far waits in the output, where the thread that wrote it finds it in L2.
#pragma once

#include "assay/gpu/delta/hopper/rows.cuh"

namespace assay::gpu::hopper {

// A chunk's rows of q or k, and of their gradient.
struct KeyRows {
  const uint16_t* input;
  uint16_t* gradient;
  int64_t input_stride, gradient_stride;
  int count;
};

// Eight lanes take a row, each a piece of every tile.
template <Narrow Element, int Tiles>
class RowPieces {
 public:
  __device__ void load(const uint16_t* row) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile)
      pieces_[tile] = reinterpret_cast<const uint4*>(row)[tile * kPiecesPerRow + piece()];
  }
  __device__ void store(uint16_t* row) const {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile)
      reinterpret_cast<uint4*>(row)[tile * kPiecesPerRow + piece()] = pieces_[tile];
  }

  template <int Rows>
  __device__ void add(SwizzledTile<Rows> (&tiles)[Tiles], int row) {
    RowPieces other;
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) other.pieces_[tile] = tiles[tile].piece(row, piece());
#pragma unroll
    for (int i = 0; i < kPairs; ++i) pair(i) = add_pairs<Element>(pair(i), other.pair(i));
  }

  // From the gradient of x / ‖x‖ to that of x.
  __device__ void undo_norm(RowPieces& x) {
    float2 squares{};
    float2 products{};
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const float2 input = unpack<Element>(x.pair(i));
      const float2 d = unpack<Element>(pair(i));
      squares = {fmaf(input.x, input.x, squares.x), fmaf(input.y, input.y, squares.y)};
      products = {fmaf(input.x, d.x, products.x), fmaf(input.y, d.y, products.y)};
    }
    const float factor =
        rsqrtf(sum_over_lanes<kPiecesPerRow>(squares.x + squares.y) + kNormEpsilon);
    const float along = sum_over_lanes<kPiecesPerRow>(products.x + products.y) * factor * factor;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const float2 input = unpack<Element>(x.pair(i));
      const float2 d = unpack<Element>(pair(i));
      pair(i) =
          pack<Element>(factor * fmaf(-along, input.x, d.x), factor * fmaf(-along, input.y, d.y));
    }
  }

 private:
  static constexpr int kPairs = 4 * Tiles;

  __device__ static int piece() { return lane_index() % kPiecesPerRow; }
  __device__ uint32_t& pair(int index) { return (&pieces_[index / 4].x)[index % 4]; }

  uint4 pieces_[Tiles] = {};
};

// A group shares the rows.
template <Narrow Element, int Rows, int Tiles>
class KeyGradient {
 public:
  // Starts the loads.
  __device__ KeyGradient(const KeyRows& rows, bool is_first, bool undoes_norm)
      : rows_(rows), undoes_norm_(undoes_norm) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int row = row_of(step);
      if (row < rows.count && !is_first) sums_[step].load(gradient(row));
      if (row < rows.count && undoes_norm) inputs_[step].load(rows.input + row * rows.input_stride);
    }
  }

  // `part` holds one value head's gradient.
  __device__ void add_and_store(SwizzledTile<Rows> (&part)[Tiles]) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) sums_[step].add(part, row_of(step));
    if (undoes_norm_) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) sums_[step].undo_norm(inputs_[step]);
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (row_of(step) < rows_.count) sums_[step].store(gradient(row_of(step)));
    }
  }

 private:
  static constexpr int kRowsAtOnce = kGroupThreads / kPiecesPerRow;
  static constexpr int kSteps = Rows / kRowsAtOnce;

  __device__ static int row_of(int step) {
    return step * kRowsAtOnce + static_cast<int>(threadIdx.x / kPiecesPerRow);
  }
  __device__ uint16_t* gradient(int row) const {
    return rows_.gradient + row * rows_.gradient_stride;
  }

  KeyRows rows_;
  bool undoes_norm_;
  RowPieces<Element, Tiles> sums_[kSteps];
  RowPieces<Element, Tiles> inputs_[kSteps];
};

}  // namespace assay::gpu::hopper
