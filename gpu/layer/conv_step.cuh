// One token of each sequence. Nearly all the traffic is then states, whose channels frameworks keep
// apart, so adjacent threads take adjacent channels.
#pragma once

#include "assay/gpu/layer/causal_conv.h"
#include "assay/gpu/rowwise/access.cuh"
#include "assay/gpu/rowwise/silu.cuh"
#include "assay/gpu/stream/sequence.cuh"

namespace assay::gpu::layer {

inline constexpr int kStepThreads = 256;
inline constexpr int kStepSequences = 4;  // Of a thread.

// Blocks go by sequences, then channels. Taps past `a.taps` are idle.
template <class Element, int Taps>
__global__ void __launch_bounds__(kStepThreads)
    causal_conv_step(const __grid_constant__ Conv a, unsigned slabs) {
  const unsigned channel = blockIdx.x % slabs * kStepThreads + threadIdx.x;
  const unsigned first = blockIdx.x / slabs * kStepSequences;
  if (channel >= a.width) return;
  const auto load = [](const auto& tensor, bool exists, auto... indices) {
    const auto* const data = static_cast<const Element*>(tensor.data);
    return exists && data != nullptr ? data[offset(tensor, indices...)] : Element{};
  };
  const auto store = [](const auto& tensor, Element value, auto... indices) {
    static_cast<Element*>(tensor.data)[offset(tensor, indices...)] = value;
  };

  // Every load comes before the first store, which may be to the same state.
  const int past = a.taps - 1;
  const float bias = load(a.bias, true, channel);
  const float own_weight = load(a.weight, true, channel, past);
  Element weight[Taps - 1], rows[kStepSequences][Taps - 1], x[kStepSequences];
#pragma unroll
  for (int j = 0; j < Taps - 1; ++j) weight[j] = load(a.weight, j < past, channel, j);
#pragma unroll
  for (int i = 0; i < kStepSequences; ++i) {
    const bool exists = first + i < a.tokens;
    x[i] = load(a.x, exists, first + i, channel);
#pragma unroll
    for (int j = 0; j < Taps - 1; ++j)
      rows[i][j] = load(a.initial_state, exists && j < past, first + i, j, channel);
  }

#pragma unroll
  for (int i = 0; i < kStepSequences; ++i) {
    if (first + i >= a.tokens) return;
    float y = bias;
#pragma unroll
    for (int j = 0; j < Taps - 1; ++j) y = fmaf(weight[j], rows[i][j], y);
    y = fmaf(own_weight, x[i], y);
    store(a.out, a.silu ? silu<Aligned<Element>>(Run<1>{y}).value.x[0] : y, first + i, channel);
#pragma unroll
    for (int j = 0; j < Taps - 1; ++j) {
      if (j < past && a.final_state.data != nullptr)
        store(a.final_state, j + 1 < past ? rows[i][(j + 1) % (Taps - 1)] : x[i], first + i, j,
              channel);
    }
  }
}

template <int Taps>
void enqueue_step(const Conv& a, Queue& queue) {
  const int64_t slabs = parts_of(a.width, kStepThreads);
  with_element(a.type, [&]<class Element>(Element) {
    start(queue, causal_conv_step<Element, Taps>,
          {slabs * parts_of(a.tokens, kStepSequences), kStepThreads}, a,
          static_cast<unsigned>(slabs));
  });
}

}  // namespace assay::gpu::layer
