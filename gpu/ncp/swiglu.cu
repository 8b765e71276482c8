#include "assay/gpu/ncp/block.h"
#include "assay/gpu/ncp/share.cuh"

namespace assay::gpu::ncp {
namespace {

constexpr int kCount = 8;
using Eight = Run<kCount>;

// σ(x), and 1 − σ(x) without the subtraction.
struct Sigmoid {
  __device__ explicit Sigmoid(const Eight& x) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float faded = expf(-fabsf(x.x[i]));
      const float larger = __fdividef(1, 1 + faded);
      value.x[i] = x.x[i] < 0 ? faded * larger : larger;
      rest.x[i] = x.x[i] < 0 ? larger : faded * larger;
    }
  }

  Eight value;
  Eight rest;
};

template <class Access>
__global__ void __launch_bounds__(256)
    ncp_swiglu(Access access, const __grid_constant__ Swiglu a, Pieces<kCount> pieces) {
  const auto share = pieces.share(access);
  const auto raw_gate = share.fetch(a.gate, pieces.row());
  const Eight up = share.load(a.up, pieces.row());
  const Eight gate = share.widen(raw_gate);
  share.store(a.out, pieces.row(), gate * Sigmoid(gate).value * up);
}

template <class Access>
__global__ void __launch_bounds__(256)
    ncp_swiglu_backward(Access access, const __grid_constant__ SwigluBackward a,
                        Pieces<kCount> pieces) {
  const auto share = pieces.share(access);
  const auto raw_gate = share.fetch(a.gate, pieces.row());
  const auto raw_up = share.fetch(a.up, pieces.row());
  const Eight d_out = share.load(a.d_out, pieces.row());
  const Eight gate = share.widen(raw_gate);
  const Sigmoid sigmoid(gate);
  const Eight gated = d_out * sigmoid.value;
  share.store(a.d_up, pieces.row(), gated * gate);
  share.store(a.d_gate, pieces.row(), gated * share.widen(raw_up) * (gate * sigmoid.rest + 1));
}

}  // namespace

void enqueue(const Swiglu& a, Queue& queue) {
  if (!queue.require(a.width > 0, "the width must be at least 1")) return;
  const Pieces<kCount> pieces(a.width);
  const auto run = [&]<class Access>(Access access) {
    start(queue, ncp_swiglu<Access>, pieces.grid(a.tokens), access, a, pieces);
  };
  with_access(a.type, a.width, run, a.gate, a.up, a.out);
}

void enqueue(const SwigluBackward& a, Queue& queue) {
  if (!queue.require(a.width > 0, "the width must be at least 1")) return;
  const Pieces<kCount> pieces(a.width);
  const auto run = [&]<class Access>(Access access) {
    start(queue, ncp_swiglu_backward<Access>, pieces.grid(a.tokens), access, a, pieces);
  };
  with_access(a.type, a.width, run, a.gate, a.up, a.d_out, a.d_gate, a.d_up);
}

}  // namespace assay::gpu::ncp
