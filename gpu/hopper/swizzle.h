// The arithmetic of the 128-byte swizzle. It compiles for the host too, where it is tested.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace assay::gpu::hopper {

inline constexpr int kTileColumns = 64;
inline constexpr int kRowBytes = 128;
inline constexpr int kPiecesPerRow = 8;  // Of 16 bytes.

// Where a piece of a row lies. The same piece of eight adjacent rows falls on all the banks.
__host__ __device__ constexpr int swizzled_offset(int row, int piece) {
  return row * kRowBytes + (piece ^ (row % 8)) * 16;
}

// What tells a warpgroup's matrix instruction where its operand starts, given as an address in
// shared memory: groups of eight rows 1024 bytes apart, swizzled over 128 bytes.
__host__ __device__ constexpr uint64_t operand_descriptor(uint32_t address) {
  constexpr uint64_t kRowGroupStride = uint64_t{8 * kRowBytes / 16} << 32;
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
  return address / 16 | kRowGroupStride | kSwizzle128;
}

}  // namespace assay::gpu::hopper
