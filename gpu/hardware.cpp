#include "assay/gpu/hardware.h"

namespace assay::gpu {
namespace {

// 0 if there is none.
int of_this_device(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  if (cudaGetDevice(&device) == cudaSuccess) cudaDeviceGetAttribute(&value, attribute, device);
  return value;
}

int compute_major() { return of_this_device(cudaDevAttrComputeCapabilityMajor); }

}  // namespace

const char* why_not_portable() {
  // A driver that is older than the runtime reports no capability, whatever the GPU is.
  int device = 0;
  if (const cudaError_t error = cudaGetDevice(&device); error != cudaSuccess)
    return cudaGetErrorString(error);
  return compute_major() >= 8 ? nullptr : "the kernels need a GPU of compute capability 8 or later";
}

int multiprocessors() { return of_this_device(cudaDevAttrMultiProcessorCount); }

int shared_bytes_of_multiprocessor() {
  return of_this_device(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
}

bool is_hopper() { return compute_major() == 9; }

}  // namespace assay::gpu
