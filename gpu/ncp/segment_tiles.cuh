// What the codebook's tensor-core kernels share. A block keeps one segment's codewords in shared
// memory, and TMA streams tiles of concepts past them. It fills whatever lies outside a
// tensor with zeros, so smaller codebooks and the last tile need no code of their own.
#pragma once

#include "assay/gpu/hopper/tensor_map.h"
#include "assay/gpu/hopper/tile.cuh"
#include "assay/gpu/hopper/wgmma.cuh"
#include "assay/gpu/ncp/codebook_kernels.h"
#include "assay/gpu/rowwise/block_sum.cuh"

namespace assay::gpu::ncp::tensor_cores {

using namespace hopper;

inline constexpr int kBlocks = kSide / 16;  // Of 16 columns, in a row.
inline constexpr int kGroupRows = 64;

// A warp's 16 rows.
using RowAccumulator = Accumulator[kBlocks];
using RowFragments = Fragment[kBlocks];

__device__ __forceinline__ int group_index() { return uniform(threadIdx.x / kGroupThreads); }
__device__ __forceinline__ int warp_in_group() { return threadIdx.x / 32 % 4; }

// `Rows` × 128.
template <int Rows>
struct WideTile {
  static constexpr int kBytes = 2 * SwizzledTile<Rows>::kBytes;

  __device__ void start_load(const CUtensorMap& map, int segment, int row, MBarrier& arrived) {
    half[0].start_load({&map, 0, segment, row}, arrived);
    half[1].start_load({&map, kTileColumns, segment, row}, arrived);
  }
  __device__ void start_last_load(const CUtensorMap& map, int segment, int row, MBarrier& arrived) {
    half[0].start_last_load({&map, 0, segment, row}, arrived);
    half[1].start_last_load({&map, kTileColumns, segment, row}, arrived);
  }
  __device__ void start_store(const CUtensorMap& map, int segment, int row) const {
    half[0].start_store({&map, 0, segment, row});
    half[1].start_store({&map, kTileColumns, segment, row});
  }

  __device__ Fragment load(int block_row, int block) const {
    return half[block / 4].load(block_row, block % 4);
  }
  __device__ void store(int block_row, int block, const Fragment& f) {
    half[block / 4].store(block_row, block % 4, f);
  }

  SwizzledTile<Rows> half[2];
};

// Starts d = (64 rows of x, from `block_row`) · codebookᵀ.
template <Narrow T, int Rows>
__device__ __forceinline__ void start_scores(RowAccumulator& d, const WideTile<Rows>& x,
                                             int block_row, const WideTile<kSide>& codebook) {
  wgmma_fence();
#pragma unroll
  for (int k = 0; k < kBlocks; ++k) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      wgmma<T, 4>(d + 4 * half, x.half[k / 4].columns(k % 4, block_row),
                  codebook.half[k / 4].columns(k % 4, 4 * half), k > 0);
    }
  }
  wgmma_commit();
}

// d = a · b, or with `accumulate` d += a · b.
template <Narrow T>
__device__ __forceinline__ void multiply(RowAccumulator& d, RowFragments& a,
                                         const WideTile<kSide>& b, bool accumulate) {
  fence_registers(a);
  if (accumulate) fence_registers(d);
  wgmma_fence();
#pragma unroll
  for (int k = 0; k < kBlocks; ++k) {
#pragma unroll
    for (int half = 0; half < 2; ++half)
      wgmma<T, 4, Operand::rows>(d + 4 * half, a[k], b.half[half].rows(k), accumulate || k > 0);
  }
  wgmma_commit();
  wgmma_wait();
  fence_registers(d);
  fence_registers(a);
}

// visit(row, column, element) for a lane's elements. Its rows are 0 and 1, and `column` is in the
// whole tile. In each row the columns go up.
template <class Visit>
__device__ __forceinline__ void for_each(RowAccumulator& sums, Visit visit) {
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
#pragma unroll
    for (int q = 0; q < 4; ++q) {
      visit(q % 2, 16 * block + fragment_column(q), sums[block].quarter[q].x);
      visit(q % 2, 16 * block + fragment_column(q) + 1, sums[block].quarter[q].y);
    }
  }
}

__device__ __forceinline__ Run<2> largest_in_rows(RowAccumulator& sums) {
  Run<2> top{-INFINITY, -INFINITY};
  for_each(sums, [&](int row, int, float x) { top.x[row] = fmaxf(top.x[row], x); });
  return {largest_over_lanes<4>(top.x[0]), largest_over_lanes<4>(top.x[1])};
}

// A block is one of `parts` that share a segment.
struct BlockPlace {
  int segment;
  int part;
  int parts;
};

// Which segment a block has, and its tiles: every `step`-th from `first`.
struct Turns {
  // `takers` groups of the block take tiles apart, and this is `taker`.
  __device__ Turns(const Segmented& a, int tile_rows, int takers = 1, int taker = 0)
      : Turns(a,
              {static_cast<int>(blockIdx.x % a.segments), static_cast<int>(blockIdx.x / a.segments),
               static_cast<int>(gridDim.x / a.segments)},
              tile_rows, takers, taker) {}
  __device__ Turns(const Segmented& a, const BlockPlace& block, int tile_rows, int takers,
                   int taker)
      : segment(block.segment),
        part(block.part),
        first((part * takers + taker) * tile_rows),
        step(block.parts * takers * tile_rows),
        count(first < a.concepts ? (a.concepts - 1 - first) / step + 1 : 0) {}

  __device__ int row(int turn) const { return first + turn * step; }

  int segment;
  int part;
  int first;
  int step;
  int count;
};

// This group's 64 codewords of the block's part.
__device__ __forceinline__ void store_part(const Segmented& a, const Turns& turns,
                                           const Parts& parts, RowAccumulator& sums) {
  float* const part = parts[turns.part] + int64_t{turns.segment} * a.codewords * a.channels;
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
#pragma unroll
    for (int q = 0; q < 4; ++q) {
      const int row = threadIdx.x / 32 * 16 + fragment_row(q);
      const int column = 16 * block + fragment_column(q);
      if (row < a.codewords && column < a.channels)
        *reinterpret_cast<float2*>(part + row * a.channels + column) = sums[block].quarter[q];
    }
  }
}

// What a kernel's tensor map is to describe: [M, S, columns], in tiles of so many rows.
struct Mapped {
  template <class Void>
  Mapped(const Segmented& a, const Strided<Void, 3>& x, int of_columns, int of_tile_rows)
      : tensor{x.data, {x.stride[0], x.stride[1], x.stride[2]}},
        rows(a.concepts),
        columns(of_columns),
        tile_rows(of_tile_rows) {}
  // The codebook.
  explicit Mapped(const Segmented& a)
      : tensor{a.codebook.data, {a.codebook.stride[1], a.codebook.stride[0], 1}},
        rows(a.codewords),
        columns(a.channels),
        tile_rows(kSide) {}

  Input<3> tensor;
  int rows;
  int columns;
  int tile_rows;
};

template <int Count>
struct Maps {
  CUtensorMap of[Count];
};

template <int Count>
Maps<Count> make_maps(const Segmented& a, Queue& queue, const Mapped (&tensors)[Count]) {
  Maps<Count> maps{};
  // Encoding needs the context to be current, and this makes it so.
  queue.run([](cudaStream_t) {
    int device = 0;
    cudaGetDevice(&device);
    return cudaSetDevice(device);
  });
  for (int i = 0; i < Count; ++i) {
    const Mapped& x = tensors[i];
    queue.run([&](cudaStream_t) {
      return make_map({x.tensor.data, x.tensor.stride, x.rows, a.segments, x.columns}, x.tile_rows,
                      maps.of[i]);
    });
  }
  return maps;
}

template <class Memory>
__device__ __forceinline__ Memory& block_memory() {
  extern __shared__ __align__(1024) unsigned char block_bytes[];
  return *reinterpret_cast<Memory*>(block_bytes);
}

// By the whole block. Each expects one arrival. With a thread for each barrier, compute-sanitizer's
// synccheck loses count of them and ends the kernel.
template <int Count>
__device__ __forceinline__ void init_barriers(MBarrier (&barriers)[Count]) {
  if (threadIdx.x == 0) {
#pragma unroll
    for (MBarrier& barrier : barriers) barrier.init(1);
  }
  fence_async_proxy();
  __syncthreads();
}

// The memory of a kernel whose four groups each take their own tiles, through a ring of three.
struct Rings {
  static constexpr int kGroups = 4;
  static constexpr int kStages = 3;
  static constexpr int kThreads = kGroups * kGroupThreads;

  // Starts the codebook's load and the first `filled` tiles of each ring, and waits for the former.
  __device__ void open(const CUtensorMap& codewords, const CUtensorMap& rows, const Turns& turns,
                       int filled) {
    init_barriers(arrived);
    MBarrier& has_codebook = arrived[kGroups * kStages];
    if (threadIdx.x == 0) {
      has_codebook.arrive_expecting(codebook.kBytes);
      codebook.start_load(codewords, turns.segment, 0, has_codebook);
    }
    for (int turn = 0; turn < filled; ++turn) start_load(rows, turns, turn);
    has_codebook.wait(0);
  }

  __device__ static bool is_leader() { return threadIdx.x % kGroupThreads == 0; }
  __device__ static int slot(int turn) { return group_index() * kStages + turn % kStages; }

  // By the whole group.
  __device__ void start_load(const CUtensorMap& rows, const Turns& turns, int turn) {
    const int own = slot(turn);
    if (is_leader() && turn < turns.count) {
      arrived[own].arrive_expecting(tiles[0].kBytes);
      tiles[own].start_last_load(rows, turns.segment, turns.row(turn), arrived[own]);
    }
    __syncwarp();
  }
  __device__ WideTile<kGroupRows>& wait(int turn) {
    const int own = slot(turn);
    arrived[own].wait(turn / kStages);
    return tiles[own];
  }

  WideTile<kSide> codebook;
  WideTile<kGroupRows> tiles[kGroups * kStages];
  MBarrier arrived[kGroups * kStages + 1];
};

}  // namespace assay::gpu::ncp::tensor_cores
