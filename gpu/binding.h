// Offers a kernel's launch functions through the plugin header.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>

#include "assay/core/plugin.h"
#include "assay/gpu/arguments.h"

namespace assay::gpu {

inline FloatType float_type(const assay_tensor& tensor) {
  if (tensor.dtype == ASSAY_BF16) return FloatType::bf16;
  return tensor.dtype == ASSAY_FP16 ? FloatType::fp16 : FloatType::fp32;
}

inline IndexType index_type(const assay_tensor& tensor) {
  return tensor.dtype == ASSAY_INT32 ? IndexType::int32 : IndexType::int64;
}

// Leaves `to` null if the call has no such tensor.
template <class Element, int Rank>
void bind(const assay_call& call, const char* name, Strided<Element, Rank>& to) {
  const assay_tensor* tensor = assay_find_tensor(&call, name);
  if (tensor == nullptr) return;
  to.data = static_cast<Element*>(tensor->data);
  std::copy_n(tensor->strides, Rank, to.stride);
}

// `ArgumentsOf` turns a call into an argument struct, for which why_unsupported, launch and perhaps
// workspace_bytes are declared. `Choice` is their last argument, if they take one.
template <auto ArgumentsOf, auto... Choice>
constexpr assay_kernel offer(const char* name, const char* declaration) {
  assay_kernel kernel{};
  kernel.name = name;
  kernel.declaration = declaration;
  if constexpr (requires(assay_call call) { workspace_bytes(ArgumentsOf(call), Choice...); }) {
    kernel.workspace_bytes = [](void*, const assay_call* call) {
      return workspace_bytes(ArgumentsOf(*call), Choice...);
    };
  }
  kernel.run = [](void*, const assay_call* call) {
    const auto arguments = ArgumentsOf(*call);
    if (const char* reason = why_unsupported(arguments, Choice...)) {
      return assay_explain(call, ASSAY_DECLINED, reason);
    }
    const cudaError_t error = launch(arguments, static_cast<cudaStream_t>(call->stream), Choice...);
    return error == cudaSuccess ? ASSAY_OK
                                : assay_explain(call, ASSAY_FAILED, cudaGetErrorString(error));
  };
  return kernel;
}

}  // namespace assay::gpu
