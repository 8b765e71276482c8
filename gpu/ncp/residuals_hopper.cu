// The VQ loss's gradient is count·codeword − Σ concepts. That sum is a product with a matrix of
// ones and zeros, which takes the same time and order however unevenly the codewords are used.
#include "assay/gpu/ncp/segment_tiles.cuh"

namespace assay::gpu::ncp::tensor_cores {
namespace {

constexpr int kStages = 5;
constexpr int kStagedTiles = 32;
constexpr int kThreads = 2 * kGroupThreads;

struct Memory {
  WideTile<kSide> codebook;
  WideTile<kSide> points[kStages];
  // In the tensors' type, which holds them exactly.
  uint32_t index_pairs[kStagedTiles][kSide / 2];
  PhaseBarrier arrived[kStages + 1];
};

// 1 or 0 in each half.
template <Narrow T>
__device__ __forceinline__ uint32_t are_equal(uint32_t a, uint32_t b) {
  uint32_t result;
  if constexpr (std::is_same_v<T, Bf16>) {
    asm("set.eq.bf16x2.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  } else {
    asm("set.eq.f16x2.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  }
  return result;
}

template <Narrow T>
__device__ void stage_indices(Memory& memory, const Assigned& a, const Turns& turns,
                              int first_turn) {
  constexpr int kEach = kStagedTiles * kSide / kThreads;
  const int32_t* const column = a.index.data + turns.segment * a.index.stride[1];
  int indices[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int row = turns.row(first_turn + 2 * i + threadIdx.x / kSide) + threadIdx.x % kSide;
    indices[i] = row < a.concepts ? column[row * a.index.stride[0]] : -1;
  }
#pragma unroll
  for (int i = 0; i < kEach; ++i)
    reinterpret_cast<uint16_t*>(memory.index_pairs)[i * kThreads + threadIdx.x] =
        pack<T>(indices[i], 0);
  __syncthreads();
}

// Each group has 64 codewords.
template <Narrow T>
__global__ void __launch_bounds__(kThreads, 1)
    ncp_residuals(const __grid_constant__ Assigned a, const __grid_constant__ Maps<2> maps,
                  Parts parts) {
  Memory& memory = block_memory<Memory>();
  const Turns turns(a, kSide);
  const auto start_load = [&](int turn) {
    if (threadIdx.x == 0 && turn < turns.count) {
      PhaseBarrier& arrived = memory.arrived[turn % kStages];
      arrived.arrive_expecting(memory.codebook.kBytes);
      memory.points[turn % kStages].start_load(maps.of[1], turns.segment, turns.row(turn), arrived);
    }
    __syncwarp();
  };
  init_barriers(memory.arrived);
  for (int turn = 0; turn < kStages - 1; ++turn) start_load(turn);
  if (threadIdx.x == 0) {
    memory.arrived[kStages].arrive_expecting(memory.codebook.kBytes);
    memory.codebook.start_load(maps.of[0], turns.segment, 0, memory.arrived[kStages]);
  }

  const int block_row = threadIdx.x / 32;
  const auto twice = [](float x) { return pack<T>(x, x); };
  const uint32_t own[2] = {twice(16 * block_row + fragment_row(0)),
                           twice(16 * block_row + fragment_row(1))};
  RowSums sums{};
  float2 counts[2] = {};
#pragma unroll 1
  for (int turn = 0; turn < turns.count; ++turn) {
    __syncthreads();
    start_load(turn + kStages - 1);
    if (turn % kStagedTiles == 0) stage_indices<T>(memory, a, turns, turn);
    const uint32_t* const pairs = memory.index_pairs[turn % kStagedTiles];
    RowFragments chosen;
#pragma unroll
    for (int k = 0; k < kBlocks; ++k) {
#pragma unroll
      for (int q = 0; q < 4; ++q)
        chosen[k].quarter[q] = are_equal<T>(pairs[8 * k + fragment_column(q) / 2], own[q % 2]);
      multiply_add_eight<T>(chosen[k], twice(1), twice(1), counts[0], counts[1]);
    }
    memory.arrived[turn % kStages].wait(turn / kStages);
    multiply<T>(sums, chosen, memory.points[turn % kStages], true);
  }

  memory.arrived[kStages].wait(0);
#pragma unroll
  for (int block = 0; block < kBlocks; ++block)
    sums[block] =
        scale_rows(widened<T>(memory.codebook.load(block_row, block)), {counts[0].x, counts[1].x}) -
        sums[block];
  store_part(a, turns, parts, sums);
}

}  // namespace

Parts residuals(const Assigned& a, Queue& queue) {
  const auto maps =
      make_maps(a, queue, {Mapped(a), Mapped(a, by_segments(a, a.pooled), a.channels, kSide)});
  const Parts parts = take_codebooks(a, parts_for(a, kSide), queue);
  start(queue, a.type == FloatType::bf16 ? ncp_residuals<Bf16> : ncp_residuals<Fp16>,
        {parts.count * a.segments, kThreads, sizeof(Memory)}, a, maps, parts);
  return parts;
}

}  // namespace assay::gpu::ncp::tensor_cores
