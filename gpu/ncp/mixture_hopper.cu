// The softmax is taken in registers, and goes from there to the tensor cores.
#include "assay/gpu/ncp/segment_tiles.cuh"

namespace assay::gpu::ncp::tensor_cores {
namespace {

// A warp's logits become exp(logit − the row's largest). Returns the reciprocals of the rows' sums.
template <Narrow T, int Rows>
__device__ __forceinline__ float2 exponentials(RowAccumulator& x, const WideTile<Rows>& logits,
                                               int block_row, int codewords) {
#pragma unroll
  for (int block = 0; block < kBlocks; ++block)
    x[block] = widened<T>(logits.load(block_row, block));
  if (codewords < kSide)
    for_each(x, [&](int, int column, float& z) { z = column < codewords ? z : -INFINITY; });
  const Run<2> top = largest_in_rows(x);
  Run<2> total{};
  for_each(x, [&](int row, int, float& z) {
    z = fading_exp(z - top.x[row]);
    total.x[row] += z;
  });
  return {__fdividef(1, sum_over_lanes<4>(total.x[0])),
          __fdividef(1, sum_over_lanes<4>(total.x[1]))};
}

// A tile's result takes the place of its logits, and leaves from there.
template <Narrow T, bool Raw>
__global__ void __launch_bounds__(Rings::kThreads, 1)
    ncp_mixture(const __grid_constant__ Segmented a, const __grid_constant__ Maps<3> maps) {
  Rings& rings = block_memory<Rings>();
  const Turns turns(a, kGroupRows, Rings::kGroups, group_index());
  rings.open(maps.of[0], maps.of[1], turns, Rings::kStages - 1);
#pragma unroll 1
  for (int turn = 0; turn < turns.count; ++turn) {
    if (Rings::is_leader()) wait_for_stores();
    rings.start_load(maps.of[1], turns, turn + Rings::kStages - 1);
    WideTile<kGroupRows>& tile = rings.wait(turn);
    RowFragments weights;
    float2 factors{1, 1};
    if constexpr (Raw) {
#pragma unroll
      for (int block = 0; block < kBlocks; ++block)
        weights[block] = tile.load(warp_in_group(), block);
    } else {
      RowAccumulator faded;
      factors = exponentials<T>(faded, tile, warp_in_group(), a.codewords);
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) weights[block] = narrowed<T>(faded[block]);
    }
    RowAccumulator mixed;
    multiply<T>(mixed, weights, rings.codebook, false);
#pragma unroll
    for (int block = 0; block < kBlocks; ++block)
      tile.store(warp_in_group(), block, narrowed<T>(scale_rows(mixed[block], factors)));
    fence_async_proxy();
    sync_group(group_index());
    if (Rings::is_leader()) tile.start_store(maps.of[2], turns.segment, turns.row(turn));
  }
  if (Rings::is_leader()) wait_for_stores();
}

struct BackwardMemory {
  static constexpr int kStages = 2;
  static constexpr int kThreads = 2 * kGroupThreads;

  WideTile<kSide> codebook;
  WideTile<kSide> weights[kStages];  // They arrive as logits.
  WideTile<kSide> d_predicted[kStages];
  WideTile<kSide> d_logits;
  MBarrier arrived[kStages];
};

// Each group has 64 of a tile's concepts for d_logits, and then 64 codewords for the codebook's
// gradient, which stays in its registers.
template <Narrow T, bool Raw>
__global__ void __launch_bounds__(BackwardMemory::kThreads, 1)
    ncp_mixture_backward(const __grid_constant__ Segmented a, const __grid_constant__ Maps<4> maps,
                         Parts parts) {
  BackwardMemory& memory = block_memory<BackwardMemory>();
  const Turns turns(a, kSide);
  const auto start_load = [&](int turn) {
    const int stage = turn % memory.kStages;
    MBarrier& arrived = memory.arrived[stage];
    if (turn >= turns.count) return;
    arrived.arrive_expecting((turn == 0 ? 3 : 2) * memory.codebook.kBytes);
    if (turn == 0) memory.codebook.start_load(maps.of[0], turns.segment, 0, arrived);
    memory.weights[stage].start_load(maps.of[1], turns.segment, turns.row(turn), arrived);
    memory.d_predicted[stage].start_load(maps.of[2], turns.segment, turns.row(turn), arrived);
  };
  init_barriers(memory.arrived);
  for (int turn = 0; turn < memory.kStages && threadIdx.x == 0; ++turn) start_load(turn);
  const int group = group_index();
  const int block_row = threadIdx.x / 32;
  RowAccumulator d_codebook{};
#pragma unroll 1
  for (int turn = 0; turn < turns.count; ++turn) {
    const int stage = turn % memory.kStages;
    WideTile<kSide>& weights = memory.weights[stage];
    __syncwarp();
    memory.arrived[stage].wait(turn / memory.kStages);
    RowAccumulator d;
    start_scores<T>(d, memory.d_predicted[stage], 4 * group, memory.codebook);
    RowAccumulator p;
    if constexpr (!Raw) {
      const float2 factors = exponentials<T>(p, weights, block_row, a.codewords);
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        p[block] = scale_rows(p[block], factors);
        weights.store(block_row, block, narrowed<T>(p[block]));
      }
    }
    wgmma_wait();
    fence_registers(d);
    if constexpr (!Raw) {
      Accumulator terms{};
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) terms = terms + p[block] * d[block];
      const Run<2> mean = tabulate<2>([&](int row) {
        const float2 left = terms.quarter[row], right = terms.quarter[row + 2];
        return sum_over_lanes<4>((left.x + left.y) + (right.x + right.y));
      });
      for_each(d, [&](int row, int, float& x) { x -= mean.x[row]; });
    }
#pragma unroll
    for (int block = 0; block < kBlocks; ++block)
      memory.d_logits.store(block_row, block, narrowed<T>(Raw ? d[block] : p[block] * d[block]));
    fence_async_proxy();
    __syncthreads();
    if (threadIdx.x == 0) memory.d_logits.start_store(maps.of[3], turns.segment, turns.row(turn));
    __syncwarp();

    RowFragments across;
#pragma unroll
    for (int k = 0; k < kBlocks; ++k)
      across[k] = weights.half[group].load_transposed(k, warp_in_group());
    multiply<T>(d_codebook, across, memory.d_predicted[stage], true);
    if (threadIdx.x == 0) wait_for_stores();
    __syncthreads();
    if (threadIdx.x == 0) start_load(turn + memory.kStages);
  }
  store_part(a, turns, parts, d_codebook);
}

}  // namespace

#define ASSAY_CHOSEN(kernel)                                                      \
  (a.type == FloatType::bf16 ? (a.raw ? kernel<Bf16, true> : kernel<Bf16, false>) \
                             : (a.raw ? kernel<Fp16, true> : kernel<Fp16, false>))

void mix(const Mixture& a, Queue& queue) {
  const auto maps = make_maps(a, queue,
                              {Mapped(a), Mapped(a, a.logits, a.codewords, kGroupRows),
                               Mapped(a, by_segments(a, a.predicted), a.channels, kGroupRows)});
  start(queue, ASSAY_CHOSEN(ncp_mixture),
        {parts_for(a, Rings::kGroups * kGroupRows) * a.segments, Rings::kThreads, sizeof(Rings)}, a,
        maps);
}

Parts mix_backward(const MixtureBackward& a, Queue& queue) {
  const auto maps = make_maps(a, queue,
                              {Mapped(a), Mapped(a, a.logits, a.codewords, kSide),
                               Mapped(a, by_segments(a, a.d_predicted), a.channels, kSide),
                               Mapped(a, a.d_logits, a.codewords, kSide)});
  const Parts parts = take_codebooks(a, parts_for(a, kSide), queue);
  start(queue, ASSAY_CHOSEN(ncp_mixture_backward),
        {parts.count * a.segments, BackwardMemory::kThreads, sizeof(BackwardMemory)}, a, maps,
        parts);
  return parts;
}

}  // namespace assay::gpu::ncp::tensor_cores
