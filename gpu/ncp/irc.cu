// A block takes a token, and its states pass through the registers once.
#include "assay/gpu/ncp/router.cuh"

namespace assay::gpu::ncp {
namespace {

// With three blocks on a multiprocessor, this leaves L1 the room for 16 rows of W₁.
constexpr int kDepth = 2;

template <class Access>
__global__ void __maxnreg__(80) ncp_irc(Access access, const __grid_constant__ Irc a,
                                        const __grid_constant__ RouteReading reading) {
  const Share<Access> share(access, a.width);
  auto rows = token_rows<kDepth>(share, reading);
  TokenRouter router(share, a, a.router);
  const int last = a.sources.count - 1;
#pragma unroll 1
  for (unsigned token = blockIdx.x; token < a.tokens; token += gridDim.x) {
    const Values latest = rows.next_values();
    router.weigh(latest);
    Values out = latest * router.weight(last);
#pragma unroll 1
    for (int j = 0; j < last; ++j) out = out + rows.next_values() * router.weight(j);
    share.store(a.out, token, out);
  }
}

template <class Access>
__global__ void __maxnreg__(80)
    ncp_irc_backward(Access access, const __grid_constant__ IrcBackward a,
                     const __grid_constant__ RouteReading reading, RouterNotes notes) {
  __shared__ WarpParts<kMostSources> d_weights;
  const Share<Access> share(access, a.width);
  auto rows = token_rows<kDepth>(share, reading);
  d_weights.clear();
  TokenRouter router(share, a, a.router);
  const int last = a.sources.count - 1;
#pragma unroll 1
  for (unsigned token = blockIdx.x; token < a.tokens; token += gridDim.x) {
    const SourceGradients d_sources(share, a.d_sources, token);
    const Values latest = rows.next_values();
    router.weigh(latest);
    const Values d_out = rows.next_values();
    d_weights.put(last, Run<1>{dot(d_out, latest)});
#pragma unroll 1
    for (int j = 0; j < last; ++j) {
      d_weights.put(j, Run<1>{dot(d_out, rows.next_values())});
      d_sources.store(j, d_out * router.weight(j));
    }
    __syncthreads();
    d_sources.store(last, router.backward(d_weights.total(min(lane(), last)),
                                          d_out * router.weight(last), notes, token));
  }
}

}  // namespace

void enqueue(const Irc& a, Queue& queue) {
  if (!fits_a_block(a, queue)) return;
  const int last = a.sources.count - 1;
  const auto run = [&]<class Access>(Access access) {
    start(queue, ncp_irc<Access>, token_grid<kDepth, Access>(ncp_irc<Access>, a.tokens, a.width),
          access, a, reading_of(a, {source_of(a, last)}, last));
  };
  with_access(a.type, a.width, run, any_source(a), a.router.w1, a.out);
}

void enqueue(const IrcBackward& a, Queue& queue) {
  if (!fits_a_block(a, queue)) return;
  const int last = a.sources.count - 1;
  const RouterNotes notes(a, queue);
  const auto run = [&]<class Access>(Access access) {
    const auto kernel = ncp_irc_backward<Access>;
    start(queue, kernel, token_grid<kDepth, Access>(kernel, a.tokens, a.width), access, a,
          reading_of(a, {source_of(a, last), a.d_out}, last), notes);
  };
  with_access(a.type, a.width, run, any_source(a), a.router.w1, a.d_out, a.d_sources);
  add_router_gradients(a, source_of(a, last), notes, a.d_router, queue);
}

}  // namespace assay::gpu::ncp
