#include "assay/gpu/hopper/tensor_map.h"

#include <array>

namespace assay::gpu::hopper {
namespace {

constexpr int64_t kElementBytes = 2;
constexpr int64_t kAlignment = 16;

// An axis of one index may have any stride, but TMA wants a valid one.
int64_t stride_in_bytes(const HeadRows& tensor, int axis) {
  const int64_t extent = axis == 0 ? tensor.rows : tensor.heads;
  return (extent > 1 ? tensor.stride[axis] : tensor.channels) * kElementBytes;
}

// Looked up at run time, so that the library loads on a machine with no driver.
decltype(&cuTensorMapEncodeTiled) encoder() {
  static void* const function = [] {
    constexpr unsigned kVersion = 12000;
    void* found = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, kVersion, cudaEnableDefault);
    return found;
  }();
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

}  // namespace

bool can_map(const HeadRows& tensor) {
  const auto is_valid = [&](int axis) {
    const int64_t bytes = stride_in_bytes(tensor, axis);
    return bytes > 0 && bytes % kAlignment == 0 && bytes < int64_t{1} << 40;
  };
  return reinterpret_cast<uintptr_t>(tensor.data) % kAlignment == 0 && tensor.stride[2] == 1 &&
         is_valid(0) && is_valid(1);
}

cudaError_t make_map(const HeadRows& tensor, int box_rows, CUtensorMap& map) {
  if (encoder() == nullptr) return cudaErrorInsufficientDriver;
  const std::array extents{static_cast<cuuint64_t>(tensor.channels),
                           static_cast<cuuint64_t>(tensor.heads),
                           static_cast<cuuint64_t>(tensor.rows)};
  const std::array strides{static_cast<cuuint64_t>(stride_in_bytes(tensor, 1)),
                           static_cast<cuuint64_t>(stride_in_bytes(tensor, 0))};
  const std::array<cuuint32_t, 3> box{64, 1, static_cast<cuuint32_t>(box_rows)};
  const std::array<cuuint32_t, 3> steps{1, 1, 1};
  const CUresult result =
      encoder()(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, extents.size(),
                const_cast<void*>(tensor.data), extents.data(), strides.data(), box.data(),
                steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace assay::gpu::hopper
