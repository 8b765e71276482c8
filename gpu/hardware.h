// What the launches need to know of the current device.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

namespace assay::gpu {

const char* why_not_portable();
int multiprocessors();
int shared_bytes_of_multiprocessor();
bool is_hopper();

// For a kernel that may need more than a launch gets unasked.
template <class Kernel>
cudaError_t allow_shared_bytes(Kernel kernel, size_t bytes) {
  constexpr size_t kSurelyAllowed = 32 << 10;
  if (bytes <= kSurelyAllowed) return cudaSuccess;
  return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              static_cast<int>(bytes));
}

// Of a grid, but for its first.
inline constexpr int64_t kLongestAxis = 65535;

// Calls launch(first, count) for as many as one such axis holds at a time.
template <class Launch>
void in_batches(int64_t total, Launch launch) {
  for (int64_t first = 0; first < total; first += kLongestAxis)
    launch(first, static_cast<unsigned>(std::min(total - first, kLongestAxis)));
}

}  // namespace assay::gpu
