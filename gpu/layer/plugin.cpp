// The kernels around the delta rule, offered to the checker through the same header as anyone's.
#include "assay/gpu/layer/plugin.h"

#include <array>

#include "assay/gpu/layer/causal_conv.h"
#include "assay/gpu/layer/gated_norm.h"
#include "assay/gpu/rowwise/reader.h"

namespace assay::gpu {
namespace layer {
namespace {

template <class Call>
Call rows_of(const Reader& r) {
  auto a = weighted_rows<Call>(r);
  a.width = r.extent("x", 1);
  return a;
}

template <class Call>
Call conv(const Reader& r) {
  auto a = rows_of<Call>(r);
  a.taps = r.extent("weight", 1);
  a.silu = r.flag("silu", true);
  a.sequences = r.documents();
  a.sequences.count = r.integer("sequences", a.sequences.count);
  r.read("bias", a.bias, "initial_state", a.initial_state);
  if constexpr (requires { a.out; }) {
    r.read("final_state", a.final_state);
  } else {
    r.read("d_final_state", a.d_final_state, "d_bias", a.d_bias, "d_initial_state",
           a.d_initial_state);
  }
  return a;
}

template <class Call>
Call gated_norm(const Reader& r) {
  auto a = rows_of<Call>(r);
  a.epsilon = static_cast<float>(r.number("epsilon", a.epsilon));
  r.read("gate", a.gate);
  if constexpr (requires { a.d_gate; }) r.read("d_gate", a.d_gate);
  return a;
}

}  // namespace
}  // namespace layer

std::span<const assay_kernel> layer_kernels() {
  using namespace layer;
#define ASSAY_OFFER(name, op, read, domain)                                 \
  offer<arguments_of<(read)>>(                                              \
      name, R"({"op": ")" op R"(", "device": "cuda", "precision": "fp32",)" \
            R"( "promises": ["deterministic", "graph"], "domain": {)" domain "}}")
#define ASSAY_TAPS R"("taps": {"max": 8})"
#define ASSAY_ROW R"("width": {"max": 8192})"
  static constexpr std::array kKernels{
      ASSAY_OFFER("delta-conv", "delta.conv", conv<Conv>, ASSAY_TAPS),
      ASSAY_OFFER("delta-conv-backward", "delta.conv_backward", conv<ConvBackward>, ASSAY_TAPS),
      ASSAY_OFFER("delta-gated-norm", "delta.gated_norm", gated_norm<GatedNorm>, ASSAY_ROW),
      ASSAY_OFFER("delta-gated-norm-backward", "delta.gated_norm_backward",
                  gated_norm<GatedNormBackward>, ASSAY_ROW)};
  return kKernels;
}

}  // namespace assay::gpu
