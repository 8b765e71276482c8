#include "assay/gpu/ncp/block.h"
#include "assay/gpu/rowwise/share.cuh"
#include "assay/gpu/rowwise/silu.cuh"

namespace assay::gpu::ncp {
namespace {

constexpr int kCount = 8;
using Eight = Run<kCount>;

template <class Access>
__global__ void __launch_bounds__(256)
    ncp_swiglu(Access access, const __grid_constant__ Swiglu a, Pieces<kCount> pieces) {
  const auto share = pieces.share(access);
  const auto raw_gate = share.fetch(a.gate, pieces.row());
  const Eight up = share.load(a.up, pieces.row());
  const Eight gate = share.widen(raw_gate);
  share.store(a.out, pieces.row(), silu<Access>(gate).value * up);
}

template <class Access>
__global__ void __launch_bounds__(256)
    ncp_swiglu_backward(Access access, const __grid_constant__ SwigluBackward a,
                        Pieces<kCount> pieces) {
  const auto share = pieces.share(access);
  const auto raw_gate = share.fetch(a.gate, pieces.row());
  const auto raw_up = share.fetch(a.up, pieces.row());
  const Eight d_out = share.load(a.d_out, pieces.row());
  const auto gated = silu<Access>(share.widen(raw_gate));
  share.store(a.d_up, pieces.row(), d_out * gated.value);
  share.store(a.d_gate, pieces.row(), d_out * gated.slope * share.widen(raw_up));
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
