// Launches whose start-up overlaps the end of the kernel before them in the stream.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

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

__device__ __forceinline__ void let_next_kernel_start() {
  asm volatile("griddepcontrol.launch_dependents;");
}

// Until it has ended, and its writes can be seen.
__device__ __forceinline__ void wait_for_previous_kernel() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

}  // namespace assay::gpu::hopper
