// What the kernels ask of their arguments and of the device. Each returns a reason, or null.
#pragma once

#include "assay/gpu/hardware.h"
#include "assay/gpu/hopper/tensor_map.h"
#include "assay/gpu/stream/inputs.h"

namespace assay::gpu {

inline constexpr int kLargestHead = 256;

const char* why_malformed(const DeltaInputs& a, const RawGates& raw = {});
// `views_fit` tells whether TMA can reach the operation's other tensors.
const char* why_not_hopper(const DeltaInputs& a, bool views_fit);
bool has_workspace(const DeltaSequences& a, size_t bytes);

// For TMA: a tensor of the shape of q, k, v or o.
template <class Element>
hopper::HeadRows like_q(const DeltaInputs& a, const Strided<Element, 3>& tensor) {
  return {tensor.data, tensor.stride, a.tokens, a.key_heads, a.key_dim};
}
template <class Element>
hopper::HeadRows like_k(const DeltaInputs& a, const Strided<Element, 3>& tensor) {
  return {tensor.data, tensor.stride, a.tokens * a.updates, a.key_heads, a.key_dim};
}
template <class Element>
hopper::HeadRows like_v(const DeltaInputs& a, const Strided<Element, 3>& tensor) {
  return {tensor.data, tensor.stride, a.tokens * a.updates, a.value_heads, a.value_dim};
}
template <class Element>
hopper::HeadRows like_o(const DeltaInputs& a, const Strided<Element, 3>& tensor) {
  return {tensor.data, tensor.stride, a.tokens, a.value_heads, a.value_dim};
}

}  // namespace assay::gpu
