// Our kernels, offered to the checker through the same header as anyone's.
#include "assay/gpu/delta/prefill_plugin.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "assay/gpu/delta/prefill.h"

namespace assay::gpu {
namespace {

FloatType float_type(const assay_tensor& tensor) {
  if (tensor.dtype == ASSAY_BF16) return FloatType::bf16;
  return tensor.dtype == ASSAY_FP16 ? FloatType::fp16 : FloatType::fp32;
}

template <class Element, int Rank>
void bind(const assay_call& call, const char* name, Strided<Element, Rank>& to) {
  const assay_tensor* tensor = assay_find_tensor(&call, name);
  if (tensor == nullptr) return;
  to.data = static_cast<Element*>(tensor->data);
  std::copy_n(tensor->strides, Rank, to.stride);
}

DeltaPrefill arguments_of(const assay_call& call, Splitting splitting) {
  const assay_tensor& q = *assay_find_tensor(&call, "q");
  const assay_tensor& v = *assay_find_tensor(&call, "v");
  DeltaPrefill a;
  a.tokens = q.shape[0];
  a.updates = a.tokens > 0 ? static_cast<int>(v.shape[0] / a.tokens) : 1;
  a.key_heads = static_cast<int>(q.shape[1]);
  a.value_heads = static_cast<int>(v.shape[1]);
  a.key_dim = static_cast<int>(q.shape[2]);
  a.value_dim = static_cast<int>(v.shape[2]);
  a.type = float_type(v);
  a.beta_type = float_type(*assay_find_tensor(&call, "beta"));
  bind(call, "q", a.q);
  bind(call, "k", a.k);
  bind(call, "v", a.v);
  bind(call, "beta", a.beta);
  bind(call, "g", a.g);
  bind(call, "initial_state", a.initial_state);
  bind(call, "o", a.o);
  bind(call, "final_state", a.final_state);
  if (const assay_tensor* offsets = assay_find_tensor(&call, "cu_seqlens")) {
    a.sequences = offsets->shape[0] - 1;
    a.index_type = offsets->dtype == ASSAY_INT32 ? IndexType::int32 : IndexType::int64;
    if (assay_find_option(&call, "dense", 0) == 0) a.cu_seqlens = offsets->data;
  }
  a.scale = static_cast<float>(assay_find_option(&call, "scale", 1 / std::sqrt(a.key_dim)));
  a.l2norm = assay_find_option(&call, "l2norm", 0) != 0;
  a.splitting = splitting;
  a.workspace = call.workspace;
  a.workspace_size = call.workspace_bytes;
  return a;
}

template <DeltaKernel Choice, Splitting Cuts = Splitting::automatic>
constexpr assay_kernel offer(const char* name, const char* declaration) {
  assay_kernel kernel{};
  kernel.name = name;
  kernel.declaration = declaration;
  kernel.workspace_bytes = [](void*, const assay_call* call) {
    return workspace_bytes(arguments_of(*call, Cuts), Choice);
  };
  kernel.run = [](void*, const assay_call* call) {
    const DeltaPrefill arguments = arguments_of(*call, Cuts);
    if (const char* reason = why_unsupported(arguments, Choice)) {
      return assay_explain(call, ASSAY_DECLINED, reason);
    }
    const cudaError_t error = launch(arguments, static_cast<cudaStream_t>(call->stream), Choice);
    return error == cudaSuccess ? ASSAY_OK
                                : assay_explain(call, ASSAY_FAILED, cudaGetErrorString(error));
  };
  return kernel;
}

}  // namespace

std::span<const assay_kernel> delta_prefill_kernels() {
  // The first three are `launch` on the types and sizes of the Hopper kernel. Views that the copy
  // engine cannot read then show that the fallback works.
#define ASSAY_ON_HOPPER(promises)                                                                     \
  R"({"op": "delta.prefill", "device": "cuda", "precision": "tensor-core",)"                          \
  R"( "domain": {"dtype": ["bf16", "fp16"], "key_dim": [64, 128, 256], "updates": {"max": 4},)"       \
  R"( "value_dim": {"multiple_of": 64, "max": 256}}, "promises": ["deterministic", "graph")" promises \
  "]}"
  static constexpr std::array kKernels{
      offer<DeltaKernel::best>("delta-prefill", ASSAY_ON_HOPPER("")),
      offer<DeltaKernel::best, Splitting::never>("delta-prefill-invariant",
                                                 ASSAY_ON_HOPPER(R"(, "batch-invariant")")),
      offer<DeltaKernel::best, Splitting::eager>("delta-prefill-eager-split", ASSAY_ON_HOPPER("")),
      offer<DeltaKernel::portable>("delta-prefill-portable", R"({
          "op": "delta.prefill", "device": "cuda", "precision": "fp32",
          "promises": ["deterministic", "batch-invariant", "graph"],
          "domain": {"key_dim": {"max": 256}, "value_dim": {"max": 256}}})")};
  return kKernels;
}

}  // namespace assay::gpu
