// How the kernels of NCP and of a layer's parts are called, for sm_80 and later: fill in an
// argument struct, ask for workspace_bytes, and launch.
//
// A launch never synchronises, gives the same bits every time on one model of GPU, and can be
// captured in a graph. Any strides will do; rows of adjacent elements that start at multiples of 16
// bytes are fastest.
#pragma once

#include <cuda_runtime_api.h>

#include <concepts>
#include <cstddef>

#include "assay/gpu/arguments.h"
#include "assay/gpu/rowwise/queue.h"

namespace assay::gpu::rowwise {

template <int Rank>
using Input = Strided<const void, Rank>;
template <int Rank>
using Output = Strided<void, Rank>;

__host__ __device__ constexpr int size_of(FloatType type) {
  return type == FloatType::fp32 ? 4 : 2;
}

struct Arguments {
  FloatType type = FloatType::bf16;  // Of every Input and Output.
  void* workspace = nullptr;         // At a multiple of 256 bytes. It may hold anything.
  size_t workspace_size = 0;
};

struct Documents {
  const int32_t* offsets = nullptr;  // cu_seqlens, on the device. Null: all is one document.
  int count = 1;
};

template <std::derived_from<Arguments> Call>
size_t workspace_bytes(const Call& arguments) {
  Queue rehearsal;
  enqueue(arguments, rehearsal);
  return rehearsal.used();
}

// Why these arguments cannot run on the current device, or null if they can.
template <std::derived_from<Arguments> Call>
const char* why_unsupported(const Call& arguments) {
  Queue rehearsal;
  enqueue(arguments, rehearsal);
  return rehearsal.refusal(arguments.workspace, arguments.workspace_size);
}

// Returns cudaErrorInvalidValue for arguments that are unsupported.
template <std::derived_from<Arguments> Call>
cudaError_t launch(const Call& arguments, cudaStream_t stream) {
  if (why_unsupported(arguments) != nullptr) return cudaErrorInvalidValue;
  Queue queue(arguments.workspace, stream);
  enqueue(arguments, queue);
  return queue.error();
}

}  // namespace assay::gpu::rowwise
