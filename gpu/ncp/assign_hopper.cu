// The nearest codeword has the largest x·e − ‖e‖²/2. Under a common offset both terms are large and
// cancel, so the codebook is first moved by a centre μ: with e' = e − μ, the score is
// x·e' − e'·(e'/2 + μ). μ is chosen so that e' is exact, and x goes to the tensor cores as it is.
// No operand is rounded, and exact ties stay ties.
#include "assay/gpu/ncp/segment_tiles.cuh"

namespace assay::gpu::ncp::tensor_cores {
namespace {

constexpr int kPieces = 2 * kPiecesPerRow;  // Of eight channels, in a codeword.

struct Memory {
  Rings rings;
  float bias[kSide];
  unsigned uncentred[kPieces];  // A bit for each channel.
};

// A channel's centre is its value in codeword 0, if every codeword's is within a factor of two of
// that: then the difference is exact. Otherwise the channel has no large offset, and its centre is
// 0.
template <Narrow T>
__device__ void centre_codebook(Memory& memory, int codewords) {
  constexpr int kRowsAtOnce = Rings::kThreads / kPieces;
  const int piece = threadIdx.x % kPieces;
  const auto place = [&](int row) {
    return RunPlace{
        &memory.rings.codebook.half[piece / kPiecesPerRow].piece(row, piece % kPiecesPerRow)};
  };
  const Run<8> first = WideAccess<T>::template load<8>(place(0));
  unsigned is_far = 0;
  for (int row = threadIdx.x / kPieces; row < codewords; row += kRowsAtOnce) {
    const Run<8> e = WideAccess<T>::template load<8>(place(row));
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (!(fabsf(e.x[i] - first.x[i]) <= fminf(fabsf(e.x[i]), fabsf(first.x[i]))))
        is_far |= 1 << i;
    }
  }
  is_far |= __shfl_xor_sync(kWholeWarp, is_far, kPieces);
  if (lane() < kPieces) atomicOr(&memory.uncentred[piece], is_far);
  __syncthreads();
  is_far = memory.uncentred[piece];
  const Run<8> centre = tabulate<8>([&](int i) { return (is_far >> i & 1) != 0 ? 0 : first.x[i]; });
#pragma unroll
  for (int pass = 0; pass < kSide / kRowsAtOnce; ++pass) {
    const int row = threadIdx.x / kPieces + pass * kRowsAtOnce;
    const Run<8> moved = WideAccess<T>::template load<8>(place(row)) - centre;
    WideAccess<T>::store(place(row), moved);
    const float bias = sum_over_lanes<kPieces>(dot(moved, moved * 0.5F + centre));
    if (piece == 0) memory.bias[row] = row < codewords ? bias : INFINITY;
  }
  fence_async_proxy();
  __syncthreads();
}

template <Narrow T>
__global__ void __launch_bounds__(Rings::kThreads, 1)
    ncp_assign(const __grid_constant__ Assign a, const __grid_constant__ Maps<2> maps) {
  Memory& memory = block_memory<Memory>();
  const Turns turns(a, kGroupRows, Rings::kGroups, group_index());
  if (threadIdx.x < kPieces) memory.uncentred[threadIdx.x] = 0;
  memory.rings.open(maps.of[0], maps.of[1], turns, Rings::kStages);
  centre_codebook<T>(memory, a.codewords);
#pragma unroll 1
  for (int turn = 0; turn < turns.count; ++turn) {
    RowAccumulator scores;
    start_scores<T>(scores, memory.rings.wait(turn), 0, memory.rings.codebook);
    wgmma_wait();
    fence_registers(scores);
    sync_group(group_index());
    memory.rings.start_load(maps.of[1], turns, turn + Rings::kStages);

#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const ColumnValues bias(memory.bias + 16 * block);
      scores[block] = scores[block] - Accumulator{bias.in(0), bias.in(1), bias.in(2), bias.in(3)};
    }
    const Run<2> best = largest_in_rows(scores);
    // From the last to the first, and without the lane's share of the column, so that each is a
    // constant.
    int nearest[2] = {kSide, kSide};
#pragma unroll
    for (int i = 4 * kBlocks - 1; i >= 0; --i) {
      const float2 pair = scores[i / 4].quarter[i % 4];
      if (pair.y == best.x[i % 2]) nearest[i % 2] = i / 2 * 8 + 1;
      if (pair.x == best.x[i % 2]) nearest[i % 2] = i / 2 * 8;
    }
#pragma unroll
    for (int& n : nearest) {
      n += fragment_column(0);
      n = min(n, __shfl_xor_sync(kWholeWarp, n, 1));
      n = min(n, __shfl_xor_sync(kWholeWarp, n, 2));
    }
    const int own = lane() % 2 == 0 ? nearest[0] : nearest[1];
    const int row = turns.row(turn) + 16 * warp_in_group() + fragment_row(lane() % 2);
    // Only scores that are not finite find no codeword.
    if (lane() % 4 < 2 && row < a.concepts)
      a.index.data[row * a.index.stride[0] + turns.segment * a.index.stride[1]] =
          own < a.codewords ? own : 0;
  }
}

}  // namespace

void assign(const Assign& a, Queue& queue) {
  const auto maps =
      make_maps(a, queue, {Mapped(a), Mapped(a, by_segments(a, a.pooled), a.channels, kGroupRows)});
  start(queue, a.type == FloatType::bf16 ? ncp_assign<Bf16> : ncp_assign<Fp16>,
        {parts_for(a, Rings::kGroups * kGroupRows) * a.segments, Rings::kThreads, sizeof(Memory)},
        a, maps);
}

}  // namespace assay::gpu::ncp::tensor_cores
