// Launches, whose start-up may overlap the end of the kernel before them in the stream.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "assay/gpu/hopper/tensor_map.h"

namespace assay::gpu::hopper {

struct LaunchShape {
  int blocks;
  int threads;
  size_t shared_bytes;
  cudaStream_t stream;
  bool overlaps;  // Every block must then call wait_for_previous_kernel before it reads or ends.
};

template <class... Parameters, class... Arguments>
cudaError_t launch_overlapped(void (*kernel)(Parameters...), const LaunchShape& shape,
                              const Arguments&... arguments) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = shape.overlaps ? 1 : 0;
  const cudaLaunchConfig_t config{dim3(shape.blocks), dim3(shape.threads), shape.shared_bytes,
                                  shape.stream,       &attribute,          1};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// Gives a kernel its shared memory, and makes its tensor maps. It keeps the first error.
class MapMaker {
 public:
  // This also makes the context current, which encoding a map needs.
  template <class Kernel>
  MapMaker(Kernel kernel, size_t shared_bytes)
      : error_(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    static_cast<int>(shared_bytes))) {}

  void make(const HeadRows& tensor, int box_rows, CUtensorMap& map) {
    if (error_ == cudaSuccess) error_ = make_map(tensor, box_rows, map);
  }
  cudaError_t error() const { return error_; }

 private:
  cudaError_t error_;
};

__device__ __forceinline__ void let_next_kernel_start() {
  asm volatile("griddepcontrol.launch_dependents;");
}

// Until it has ended, and its writes can be seen.
__device__ __forceinline__ void wait_for_previous_kernel() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

}  // namespace assay::gpu::hopper
