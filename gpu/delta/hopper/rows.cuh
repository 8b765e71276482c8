// Work on a chunk's rows that takes no product: gates, β, lengths and stores.
#pragma once

#include "assay/gpu/delta/hopper/block.cuh"

namespace assay::gpu::hopper {

// Brings one chunk's gate sums and β into shared memory, and the next one's into registers.
// The last two warps do it, since they have the fewest blocks of an upper triangle.
template <Narrow Element>
class RowScalars {
 public:
  __device__ RowScalars(const DeltaInputs& arguments, int warp) : a_(arguments), warp_(warp) {}

  __device__ ScalarSource source_in(const Work& work) const {
    const bool is_beta = warp_ == kBetaWarp;
    const auto* data = static_cast<const char*>(is_beta ? a_.beta.data : a_.g.data);
    const int64_t* stride = is_beta ? a_.beta.stride : a_.g.stride;
    const int size = is_beta && a_.beta_type != FloatType::fp32 ? 2 : 4;
    const int per_token = data == nullptr ? 0 : is_beta ? a_.updates : 1;
    const int end = (work.first_token + work.tokens) * per_token;
    return {data + (end * stride[0] + work.head * stride[1]) * size, stride[0] * size, size,
            per_token, work.chunk_tokens * per_token};
  }

  // Nothing is computed from the bits here, so the loads have a whole chunk to arrive.
  // Zero bits make a row past the end do nothing.
  __device__ void fetch(const ScalarSource& source, int tokens_left) {
    if (warp_ < kBetaWarp) return;
    const ScalarSource from = source;
    const int row = 2 * lane_index();
    const int rows_left = tokens_left * from.per_token;
    const char* const at = from.end + (row - rows_left) * from.stride;
    const int mine = min(rows_left, from.chunk_rows) - row;
    if (__builtin_expect(from.size == 4, true)) {
      bits_ = {load_if<4>(mine > 0, at), load_if<4>(mine > 1, at + from.stride)};
    } else {
      bits_ = {load_if<2>(mine > 0, at), load_if<2>(mine > 1, at + from.stride)};
    }
  }

  __device__ void share(ChunkScalars& scalars) const {
    float2 pair{__uint_as_float(bits_.x), __uint_as_float(bits_.y)};
    if (warp_ == kGateWarp) {
      share_gate_sums(pair, scalars);
    } else if (warp_ == kBetaWarp) {
      if (a_.beta_type != FloatType::fp32) pair = unpack<Element>(bits_.x | bits_.y << 16);
      reinterpret_cast<float2*>(scalars.beta)[lane_index()] = pair;
    }
  }

 private:
  static constexpr int kGateWarp = 3;
  static constexpr int kBetaWarp = 2;

  // The compiler would branch, which takes longer than all the rest of `fetch`.
  template <int Bytes>
  __device__ static uint32_t load_if(bool is_there, const char* at) {
    uint32_t bits = 0;
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.u%3 %0, [%1]; }"
                 : "+r"(bits)
                 : "l"(at), "r"(int{is_there}), "n"(8 * Bytes));
    return bits;
  }

  __device__ void share_gate_sums(float2 gates, ChunkScalars& scalars) const {
    constexpr float kLog2E = 1.4426950408889634F;
    const int lane = lane_index();
    gates = {clamp_gate(gates.x) * kLog2E, clamp_gate(gates.y) * kLog2E};
    float sum = gates.x + gates.y;
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
      const float earlier = __shfl_up_sync(kWholeWarp, sum, step);
      if (lane >= step) sum += earlier;
    }
    // Not sum − gates.y: the rounding of a later gate must not reach an earlier token.
    const float before = __shfl_up_sync(kWholeWarp, sum, 1);
    reinterpret_cast<float2*>(scalars.token_gate)[lane] = {(lane > 0 ? before : 0) + gates.x, sum};
    __syncwarp();
    // row / n for these few rows and n, without a division.
    const int reciprocal = a_.updates == 3 ? 86 : 256 >> (a_.updates / 2);
    scalars.row_gate[lane] = scalars.token_gate[lane * reciprocal >> 8];
    scalars.row_gate[lane + 32] = scalars.token_gate[(lane + 32) * reciprocal >> 8];
  }

  const DeltaInputs& a_;
  int warp_;
  uint2 bits_{};  // The gates of two tokens, or β of two rows.
};

// What normalises row 16 · warp + lane % 16. Tensor cores could do this, but they are busy.
template <Narrow Element, int Rows, int Tiles>
__device__ float inverse_length(SwizzledTile<Rows> (&tiles)[Tiles], int warp) {
  float2 squares{};
#pragma unroll
  for (int i = 0; i < Tiles * kPiecesPerRow / 2; ++i) {
    const uint4 piece =
        tiles[i / 4].piece(16 * warp + lane_index() % 16, i % 4 * 2 + lane_index() / 16);
#pragma unroll
    for (const uint32_t bits : {piece.x, piece.y, piece.z, piece.w}) {
      const float2 pair = unpack<Element>(bits);
      squares = {fmaf(pair.x, pair.x, squares.x), fmaf(pair.y, pair.y, squares.y)};
    }
  }
  const float half = squares.x + squares.y;
  return rsqrtf(half + __shfl_xor_sync(kWholeWarp, half, 16) + kNormEpsilon);
}

// Multiplies each of a warp's 16 rows by the factor of its lane in the warp's first half.
template <Narrow Element, int Rows>
__device__ void scale_tile_rows(SwizzledTile<Rows>* tiles, int count, int warp, float factor) {
  __syncwarp();
  const float top = __shfl_sync(kWholeWarp, factor, fragment_row(0));
  const float bottom = __shfl_sync(kWholeWarp, factor, fragment_row(1));
#pragma unroll 1
  for (auto* tile = tiles; tile < tiles + count; ++tile) {
    Fragment blocks[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) blocks[j] = tile->load(warp, j);
#pragma unroll
    for (int j = 0; j < 4; ++j)
      tile->store(warp, j,
                  narrowed<Element>(scale_rows(widened<Element>(blocks[j]), {top, bottom})));
  }
}

// A key's factor multiplies operands, which fp16 holds only in a narrow range. So a key far from
// unit length is scaled in place by a power of two. Returns what is left of the factor.
template <int Tiles>
__device__ float tame_keys(SwizzledTile<kChunkRows> (&keys)[Tiles], int warp, float factor) {
  const bool is_wild = factor > 16 || factor < 1.0F / 16;
  if (!__any_sync(kWholeWarp, is_wild)) return factor;
  const float power = is_wild ? __uint_as_float(__float_as_uint(factor) & 0x7f800000) : 1;
  scale_tile_rows<Fp16>(keys, Tiles, warp, power);
  return factor / power;
}

// Block `index`, which is not known when compiling.
template <int Blocks>
__device__ Accumulator block_at(const Accumulator (&blocks)[Blocks], int index) {
  Accumulator block = blocks[0];
#pragma unroll
  for (int j = 1; j < Blocks; ++j) {
    if (j <= index) block = blocks[j];
  }
  return block;
}

// This lane's two rows' values.
__device__ __forceinline__ float2 of_my_rows(const float* values, int warp) {
  return {values[16 * warp + fragment_row(0)], values[16 * warp + fragment_row(1)]};
}

// Multiplies element (i, j) by row_factor_i · 2^(sign · (row_gate_i − column_gate_j)).
__device__ __forceinline__ Accumulator decayed(Accumulator block, float2 row_factor,
                                               float2 row_gate, const float* column_gates,
                                               float sign) {
  const ColumnValues gates(column_gates);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float factor = i % 2 == 0 ? row_factor.x : row_factor.y;
    const float gate = i % 2 == 0 ? row_gate.x : row_gate.y;
    block.quarter[i].x *= factor * fast_exp2(sign * (gate - gates.in(i).x));
    block.quarter[i].y *= factor * fast_exp2(sign * (gate - gates.in(i).y));
  }
  return block;
}

// Decays from a warp's rows to columns that all come later. It goes by way of the last row, which
// halves the exponentials, and neither factor can overflow.
class DecayToLater {
 public:
  __device__ DecayToLater(const float* row_gates, float2 row_factor, int warp)
      : last_(row_gates[16 * warp + 15]) {
    const float2 gate = of_my_rows(row_gates, warp);
    rows_ = {row_factor.x * fast_exp2(last_ - gate.x), row_factor.y * fast_exp2(last_ - gate.y)};
  }

  __device__ Accumulator operator()(const Accumulator& block, const float* column_factors,
                                    const float* column_gates) const {
    ColumnValues factors(column_factors);
    const ColumnValues gates(column_gates);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      factors.half[i].x *= fast_exp2(gates.half[i].x - last_);
      factors.half[i].y *= fast_exp2(gates.half[i].y - last_);
    }
    return scale_columns(scale_rows(block, rows_), factors);
  }

 private:
  float last_;
  float2 rows_;
};

// A tile's first rows, without TMA, by a group.
template <int Rows>
__device__ void copy_rows(SwizzledTile<Rows>& tile, int rows, const TileSource& to,
                          const Strided<void, 3>& tensor) {
  const int piece = threadIdx.x % kPiecesPerRow;
#pragma unroll 1
  for (int row = threadIdx.x % kGroupThreads / kPiecesPerRow; row < rows;
       row += kGroupThreads / kPiecesPerRow) {
    const int64_t at = offset(tensor, to.row + row, to.head, to.channel + 8 * piece);
    *reinterpret_cast<uint4*>(static_cast<uint16_t*>(tensor.data) + at) = tile.piece(row, piece);
  }
}

}  // namespace assay::gpu::hopper
