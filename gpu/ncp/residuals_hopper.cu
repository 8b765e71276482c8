// The VQ loss's gradient is count·codeword − Σ concepts. That sum is a product with a matrix of
// ones and zeros, which takes the same time and order however unevenly the codewords are used.
//
// A cluster takes 64 channels of a segment, and each of its groups has its own tiles of concepts.
// Their sums meet in shared memory, since a second kernel would add a sixth to the time.
#include <cooperative_groups.h>

#include "assay/gpu/ncp/segment_tiles.cuh"

namespace assay::gpu::ncp::tensor_cores {
namespace {

constexpr int kGroups = 4;
constexpr int kThreads = kGroups * kGroupThreads;
constexpr int kStages = 3;
constexpr int kSteps = kGroupRows / 16;
constexpr int kBands = kSide / kGroupRows;  // Of codewords, each with its own products.
constexpr int kStagedTiles = 2;
constexpr int kOwnIndices = kStagedTiles * kGroupRows / kGroupThreads;
constexpr int kQuads = kTileColumns / 4;  // Of adjacent channels, in a codeword.

struct GroupMemory {
  SwizzledTile<kGroupRows> points[kStages];
  // In the tensors' type, which holds them exactly.
  uint32_t index_pairs[kStagedTiles][kGroupRows / 2];
  int counts[kSide];
};

struct Memory {
  SwizzledTile<kSide> codebook;
  GroupMemory groups[kGroups];
  float residuals[kSide][kTileColumns + 8];  // The padding puts codewords on other banks.
  MBarrier arrived[kGroups * kStages + 1];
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

// A thread's share of the indices of a few tiles. They are fetched while those before are in use.
struct Indices {
  __device__ static int place(int i) { return i * kGroupThreads + threadIdx.x % kGroupThreads; }

  __device__ void fetch(const Assigned& a, const Turns& turns, int first_turn) {
#pragma unroll
    for (int i = 0; i < kOwnIndices; ++i) {
      const int64_t row = turns.row(first_turn + place(i) / kGroupRows) + place(i) % kGroupRows;
      x[i] = -1;
      if (row < a.concepts)
        x[i] = a.index.data[row * a.index.stride[0] + turns.segment * a.index.stride[1]];
    }
  }

  template <Narrow T>
  __device__ void stage(GroupMemory& memory) const {
#pragma unroll
    for (int i = 0; i < kOwnIndices; ++i) {
      reinterpret_cast<uint16_t*>(memory.index_pairs)[place(i)] = pack<T>(x[i], 0);
      if (x[i] >= 0 && x[i] < kSide) atomicAdd(&memory.counts[x[i]], 1);
    }
  }

  int x[kOwnIndices];
};

// The first of a warp's 16 codewords in a band, in blocks of 16.
__device__ __forceinline__ int block_row_in(int band) { return band * kSteps + warp_in_group(); }

// Block 4·band + b of the sums has the channels from 16·b.
template <Narrow T>
__device__ __forceinline__ void add_tile(RowAccumulator& sums, const uint32_t* index_pairs,
                                         const SwizzledTile<kGroupRows>& points, MBarrier& arrived,
                                         int phase) {
  Fragment chosen[kBands * kSteps];
#pragma unroll
  for (int i = 0; i < kBands * kSteps; ++i) {
#pragma unroll
    for (int q = 0; q < 4; ++q) {
      const float codeword = 16 * block_row_in(i % kBands) + fragment_row(q);
      chosen[i].quarter[q] = are_equal<T>(index_pairs[i / kBands * 8 + fragment_column(q) / 2],
                                          pack<T>(codeword, codeword));
    }
  }
  arrived.wait(phase);
  fence_registers(chosen);
  fence_registers(sums);
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < kBands * kSteps; ++i)
    wgmma<T, 4, Operand::rows>(sums + i % kBands * 4, chosen[i], points.rows(i / kBands));
  wgmma_commit();
  wgmma_wait();
  fence_registers(sums);
  fence_registers(chosen);
}

// Each group adds its own in turn.
template <Narrow T>
__device__ __forceinline__ void add_residuals(Memory& memory, RowAccumulator& sums, int group) {
  const auto row = [](int block, int q) { return 16 * block_row_in(block / 4) + fragment_row(q); };
  const int* const counts = memory.groups[group].counts;
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
    const Accumulator codewords =
        widened<T>(memory.codebook.load(block_row_in(block / 4), block % 4));
    sums[block] = scale_rows(codewords, make_float2(counts[row(block, 0)], counts[row(block, 1)])) -
                  sums[block];
  }
  for (int before = 0; before < kGroups; ++before) {
    __syncthreads();
    if (before == group) {
#pragma unroll
      for (int i = 0; i < 4 * kBlocks; ++i) {
        const float2 own = sums[i / 4].quarter[i % 4];
        float2& total = reinterpret_cast<float2&>(
            memory.residuals[row(i / 4, i % 4)][i / 4 % 4 * 16 + fragment_column(i % 4)]);
        total = group == 0 ? own : float2{total.x + own.x, total.y + own.y};
      }
    }
  }
}

// Adds the residuals of the cluster's blocks.
__device__ __forceinline__ void store_gradient(const VqLossBackward& a, Memory& memory, int segment,
                                               int first_channel, float factor) {
  const auto cluster = cooperative_groups::this_cluster();
  cluster.sync();
  const Output<3>& to = a.d_codebook;
  for (int i = cluster.thread_rank(); i < a.codewords * kQuads; i += cluster.num_threads()) {
    Run<4> sum{};
    for (int rank = 0; rank < cluster.num_blocks(); ++rank) {
      const float* const quad = &memory.residuals[i / kQuads][i % kQuads * 4];
      sum = sum + WideAccess<float>::load<4>({cluster.map_shared_rank(quad, rank)});
    }
    const int channel = first_channel + i % kQuads * 4;
    const int64_t first = segment * to.stride[0] + i / kQuads * to.stride[1];
    AnyAccess::store(
        {to.data, a.type, first + channel * to.stride[2], to.stride[2], a.channels - channel},
        sum * factor);
  }
  // A block's memory must outlast the others' reading of it.
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
}

template <Narrow T>
__global__ void __launch_bounds__(kThreads, 1)
    ncp_vq_gradient(const __grid_constant__ VqLossBackward a, const __grid_constant__ Maps<2> maps,
                    Factor factor) {
  Memory& memory = block_memory<Memory>();
  const auto cluster = cooperative_groups::this_cluster();
  const int group = group_index();
  GroupMemory& own = memory.groups[group];
  const int strips = parts_of(a.channels, kTileColumns);
  const int strip = blockIdx.x / cluster.num_blocks();
  const int first_channel = strip % strips * kTileColumns;
  const Turns turns(a,
                    {strip / strips, static_cast<int>(cluster.block_rank()),
                     static_cast<int>(cluster.num_blocks())},
                    kGroupRows, kGroups, group);
  // Past its last tile a group adds zeros. racecheck sees no order between groups that have passed
  // unequal numbers of barriers.
  const int rounds = parts_of(a.concepts, turns.step);
  const auto arrived = [&](int turn) -> MBarrier& {
    return memory.arrived[group * kStages + turn % kStages];
  };
  const auto start_load = [&](int turn) {
    if (Rings::is_leader() && turn < rounds) {
      arrived(turn).arrive_expecting(own.points[0].kBytes);
      own.points[turn % kStages].start_load(
          {&maps.of[1], first_channel, turns.segment, turns.row(turn)}, arrived(turn));
    }
    __syncwarp();
  };

  Indices indices;
  indices.fetch(a, turns, 0);
  own.counts[threadIdx.x % kGroupThreads] = 0;
  init_barriers(memory.arrived);
  for (int turn = 0; turn < kStages; ++turn) start_load(turn);
  MBarrier& has_codebook = memory.arrived[kGroups * kStages];
  if (threadIdx.x == 0) {
    has_codebook.arrive_expecting(memory.codebook.kBytes);
    memory.codebook.start_load({&maps.of[0], first_channel, turns.segment, 0}, has_codebook);
  }
  const auto scale = static_cast<float>(factor.value());

  RowAccumulator sums{};
#pragma unroll 1
  for (int turn = 0; turn < rounds; ++turn) {
    if (turn % kStagedTiles == 0) {
      indices.stage<T>(own);
      indices.fetch(a, turns, turn + kStagedTiles);
      sync_group(group);
    }
    add_tile<T>(sums, own.index_pairs[turn % kStagedTiles], own.points[turn % kStages],
                arrived(turn), turn / kStages);
    sync_group(group);
    start_load(turn + kStages);
  }

  has_codebook.wait(0);
  add_residuals<T>(memory, sums, group);
  store_gradient(a, memory, turns.segment, first_channel, scale);
}

// As many blocks as run at once. Clusters of two fill the device, and larger ones leave gaps.
int cluster_for(const Segmented& a, int64_t strips) {
  const int64_t filling = multiprocessors() / strips;
  const int64_t wanted = filling > 2 ? filling * 3 / 4 : filling;
  return std::clamp<int64_t>(std::min(wanted, parts_of(a.concepts, kGroups * kGroupRows)), 1,
                             kLargestCluster);
}

}  // namespace

void vq_gradient(const VqLossBackward& a, const Factor& factor, Queue& queue) {
  const auto maps =
      make_maps(a, queue, {Mapped(a), Mapped(a, by_segments(a, a.pooled), a.channels, kGroupRows)});
  const int64_t strips = a.segments * parts_of(a.channels, kTileColumns);
  const int cluster = cluster_for(a, strips);
  start(queue, a.type == FloatType::bf16 ? ncp_vq_gradient<Bf16> : ncp_vq_gradient<Fp16>,
        {strips * cluster, kThreads, sizeof(Memory), cluster}, a, maps, factor);
}

}  // namespace assay::gpu::ncp::tensor_cores
