// A matrix of 16-bit numbers in shared memory, as TMA and the tensor cores want it.
#pragma once

#include <cuda.h>

#include "assay/gpu/hopper/fragment.cuh"
#include "assay/gpu/hopper/swizzle.h"
#include "assay/gpu/hopper/sync.cuh"

namespace assay::gpu::hopper {

// Where a tile comes from or goes to, in a tensor that make_map has described.
struct TileSource {
  const CUtensorMap* map;
  int channel;
  int head;
  int row;
};

__device__ __forceinline__ void prefetch_to_l2(const TileSource& from) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(from.map),
               "r"(from.channel), "r"(from.head), "r"(from.row));
}

__device__ __forceinline__ void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// Both must be multiples of 16.
__device__ __forceinline__ void prefetch_to_l2(const void* data, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(data), "r"(bytes));
}

// From global to shared memory. The addresses and the size must be multiples of 16.
__device__ __forceinline__ void start_copy(void* to, const void* from, int bytes,
                                           MBarrier& arrived) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(arrived.address())
      : "memory");
}

// Until this thread's stores have read their tiles.
__device__ __forceinline__ void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// `Rows` × 64. Blocks are 16 × 16, and counted from the top left.
template <int Rows>
class alignas(1024) SwizzledTile {
 public:
  static constexpr int kBytes = Rows * kRowBytes;

  // --- By one thread. The barrier must expect the bytes.

  __device__ void start_load(const TileSource& from, MBarrier& arrived) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(address()),
        "l"(from.map), "r"(from.channel), "r"(from.head), "r"(from.row), "r"(arrived.address())
        : "memory");
  }
  // The same for what no block reads again, so that L2 drops it first.
  __device__ void start_last_load(const TileSource& from, MBarrier& arrived) {
    asm volatile(
        "{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;\n"
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
        " [%0], [%1, {%2, %3, %4}], [%5], policy; }" ::"r"(address()),
        "l"(from.map), "r"(from.channel), "r"(from.head), "r"(from.row), "r"(arrived.address())
        : "memory");
  }
  __device__ void start_store(const TileSource& to) const {
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];\n"
        "cp.async.bulk.commit_group;" ::"l"(to.map),
        "r"(to.channel), "r"(to.head), "r"(to.row), "r"(address())
        : "memory");
  }
  __device__ void start_last_store(const TileSource& to) const {
    asm volatile(
        "{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;\n"
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint"
        " [%0, {%1, %2, %3}], [%4], policy; cp.async.bulk.commit_group; }" ::"l"(to.map),
        "r"(to.channel), "r"(to.head), "r"(to.row), "r"(address())
        : "memory");
  }

  __device__ uint4& piece(int row, int index) {
    return *reinterpret_cast<uint4*>(bytes_ + swizzled_offset(row, index));
  }

  // --- By a warp.

  __device__ Fragment load(int block_row, int block_column) const {
    Fragment f;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f.quarter[0]), "=r"(f.quarter[1]), "=r"(f.quarter[2]), "=r"(f.quarter[3])
                 : "r"(lane_address(block_row, block_column))
                 : "memory");
    return f;
  }
  __device__ Fragment load_transposed(int block_row, int block_column) const {
    Fragment f;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f.quarter[0]), "=r"(f.quarter[2]), "=r"(f.quarter[1]), "=r"(f.quarter[3])
                 : "r"(lane_address(block_row, block_column))
                 : "memory");
    return f;
  }
  __device__ void store(int block_row, int block_column, const Fragment& f) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     lane_address(block_row, block_column)),
                 "r"(f.quarter[0]), "r"(f.quarter[1]), "r"(f.quarter[2]), "r"(f.quarter[3])
                 : "memory");
  }
  __device__ void store_transposed(int block_row, int block_column, const Fragment& f) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     lane_address(block_row, block_column)),
                 "r"(f.quarter[0]), "r"(f.quarter[2]), "r"(f.quarter[1]), "r"(f.quarter[3])
                 : "memory");
  }
  // Rows [begin, end), and in them the pieces [first_piece, first_piece + Pieces).
  template <int Pieces = kPiecesPerRow>
  __device__ void zero_rows(int begin, int end, int first_piece = 0) {
#pragma unroll 1
    for (int row = begin + lane_index() / Pieces; row < end; row += 32 / Pieces) {
      piece(row, first_piece + lane_index() % Pieces) = {};
    }
    __syncwarp();
  }

  // --- Operands of a warpgroup's product, which sums over 16 columns or over 16 rows.

  __device__ uint64_t columns(int block_column, int first_block_row = 0) const {
    // Only the low half varies. Sums of 64 bits would take twice the registers.
    const uint32_t low = static_cast<uint32_t>(operand_descriptor(address())) +
                         (block_column * 32 + first_block_row * 16 * kRowBytes) / 16;
    uint64_t descriptor;
    asm("mov.b64 %0, {%1, %2};"
        : "=l"(descriptor)
        : "r"(low), "n"(static_cast<uint32_t>(operand_descriptor(0) >> 32)));
    return descriptor;
  }
  __device__ uint64_t rows(int block_row) const { return columns(0, block_row); }

 private:
  __device__ uint32_t address() const { return shared_address(bytes_); }
  // Each lane names one row of one quarter.
  __device__ uint32_t lane_address(int block_row, int block_column) const {
    // Volatile, or each block's address would be kept in a register of its own through a loop.
    uint32_t in_row;
    asm volatile("xor.b32 %0, %1, %2;"
                 : "=r"(in_row)
                 : "r"(swizzled_offset(lane_index() % 16, lane_index() / 16)),
                   "r"(32 * block_column));
    return address() + block_row * 16 * kRowBytes + in_row;
  }

  unsigned char bytes_[kBytes];
};

}  // namespace assay::gpu::hopper
