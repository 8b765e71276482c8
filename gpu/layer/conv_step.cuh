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

// A tensor from some indices on. Further indices that all threads share then cost them little.
template <class Element, int Rank>
class Corner {
 public:
  template <class Void, class... Index>
  __device__ Corner(const Strided<Void, Rank>& tensor, Index... first) {
    from_.data = static_cast<Element*>(tensor.data) + offset(tensor, first...);
    for (int axis = 0; axis < Rank; ++axis) from_.stride[axis] = tensor.stride[axis];
  }

  template <class... Index>
  __device__ Element& operator()(Index... further) const {
    return from_.data[offset(from_, further...)];
  }

 private:
  Strided<Element, Rank> from_;
};

// Blocks go by sequences, then channels. Taps past `a.taps` are idle.
template <class Element, int Taps>
__global__ void __launch_bounds__(kStepThreads)
    causal_conv_step(const __grid_constant__ Conv a, unsigned slabs) {
  const unsigned channel = blockIdx.x % slabs * kStepThreads + threadIdx.x;
  const unsigned first = blockIdx.x / slabs * kStepSequences;
  if (channel >= a.width) return;
  const Corner<const Element, 2> x(a.x, first, channel);
  const Corner<const Element, 2> weight(a.weight, channel);
  const Corner<const Element, 3> before(a.initial_state, first, 0, channel);
  const Corner<Element, 2> out(a.out, first, channel);
  const Corner<Element, 3> after(a.final_state, first, 0, channel);
  const int count = a.tokens - first;
  const int past = a.taps - 1;

  // Every load comes before the first store, which may be to the same state.
  const float bias =
      a.bias.data != nullptr ? Corner<const Element, 1>(a.bias, channel)(0) : Element{};
  const float own_weight = weight(0, past);
  Element weights[Taps - 1] = {}, rows[kStepSequences][Taps] = {};
#pragma unroll
  for (int j = 0; j < Taps - 1; ++j) {
    if (j < past) weights[j] = weight(0, j);
  }
#pragma unroll
  for (int i = 0; i < kStepSequences; ++i) {
    if (i >= count) continue;
    rows[i][Taps - 1] = x(i);
#pragma unroll
    for (int j = 0; j < Taps - 1; ++j) {
      if (j < past && a.initial_state.data != nullptr) rows[i][j] = before(i, j);
    }
  }

#pragma unroll
  for (int i = 0; i < kStepSequences; ++i) {
    if (i >= count) return;
    float y = bias;
#pragma unroll
    for (int j = 0; j < Taps - 1; ++j) y = fmaf(weights[j], rows[i][j], y);
    y = fmaf(own_weight, rows[i][Taps - 1], y);
    out(i) = a.silu ? silu<Aligned<Element>>(Run<1>{y}).value.x[0] : y;
    if (a.final_state.data == nullptr) continue;
#pragma unroll
    for (int j = 0; j < Taps - 1; ++j) {
      if (j < past) after(i, j) = j + 1 < past ? rows[i][j + 1] : rows[i][Taps - 1];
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
