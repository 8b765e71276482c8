#include "assay/gpu/stream/binding.h"

#include <cmath>

namespace assay::gpu {

void bind_inputs(const assay_call& call, DeltaInputs& a) {
  const assay_tensor& q = *assay_find_tensor(&call, "q");
  const assay_tensor& v = *assay_find_tensor(&call, "v");
  const char* beta = assay_find_tensor(&call, "b") != nullptr ? "b" : "beta";
  a.tokens = q.shape[0];
  a.updates = a.tokens > 0 ? static_cast<int>(v.shape[0] / a.tokens) : 1;
  a.key_heads = static_cast<int>(q.shape[1]);
  a.value_heads = static_cast<int>(v.shape[1]);
  a.key_dim = static_cast<int>(q.shape[2]);
  a.value_dim = static_cast<int>(v.shape[2]);
  a.type = float_type(v);
  a.beta_type = float_type(*assay_find_tensor(&call, beta));
  bind(call, "q", a.q);
  bind(call, "k", a.k);
  bind(call, "v", a.v);
  bind(call, beta, a.beta);
  if (assay_find_tensor(&call, "A_log") == nullptr) bind(call, "g", a.g);
  if (const assay_tensor* offsets = assay_find_tensor(&call, "cu_seqlens")) {
    a.sequences = offsets->shape[0] - 1;
    a.index_type = index_type(*offsets);
    if (assay_find_option(&call, "dense", 0) == 0) a.cu_seqlens = offsets->data;
  }
  a.scale = static_cast<float>(assay_find_option(&call, "scale", 1 / std::sqrt(a.key_dim)));
  a.l2norm = assay_find_option(&call, "l2norm", 0) != 0;
}

RawGates raw_gates_of(const assay_call& call) {
  const auto find = [&](const char* name) { return assay_find_tensor(&call, name); };
  if (find("A_log") == nullptr) return {};
  const char* gate = find("a") != nullptr ? "a" : "g";
  RawGates raw{.a = {},
               .a_log = static_cast<const float*>(find("A_log")->data),
               .dt_bias = find("dt_bias")->data,
               .a_type = float_type(*find(gate)),
               .dt_bias_type = float_type(*find("dt_bias")),
               .largest_beta = assay_find_option(&call, "double_beta", 0) != 0 ? 2.0F : 1.0F,
               .keeps_beta = find("b") == nullptr};
  bind(call, gate, raw.a);
  return raw;
}

}  // namespace assay::gpu
