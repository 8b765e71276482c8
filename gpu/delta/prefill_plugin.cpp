// Our kernels, offered to the checker through the same header as anyone's.
#include "assay/gpu/delta/prefill_plugin.h"

#include <array>
#include <cmath>

#include "assay/gpu/binding.h"
#include "assay/gpu/delta/prefill.h"

namespace assay::gpu {
namespace {

template <Splitting Cuts = Splitting::automatic>
DeltaPrefill arguments_of(const assay_call& call) {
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
    a.index_type = index_type(*offsets);
    if (assay_find_option(&call, "dense", 0) == 0) a.cu_seqlens = offsets->data;
  }
  a.scale = static_cast<float>(assay_find_option(&call, "scale", 1 / std::sqrt(a.key_dim)));
  a.l2norm = assay_find_option(&call, "l2norm", 0) != 0;
  a.splitting = Cuts;
  a.workspace = call.workspace;
  a.workspace_size = call.workspace_bytes;
  return a;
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
      offer<arguments_of<>>("delta-prefill", ASSAY_ON_HOPPER("")),
      offer<arguments_of<Splitting::never>>("delta-prefill-invariant",
                                            ASSAY_ON_HOPPER(R"(, "batch-invariant")")),
      offer<arguments_of<Splitting::eager>>("delta-prefill-eager-split", ASSAY_ON_HOPPER("")),
      offer<arguments_of<>, DeltaKernel::portable>("delta-prefill-portable", R"({
          "op": "delta.prefill", "device": "cuda", "precision": "fp32",
          "promises": ["deterministic", "batch-invariant", "graph"],
          "domain": {"key_dim": {"max": 256}, "value_dim": {"max": 256}}})")};
  return kKernels;
}

}  // namespace assay::gpu
