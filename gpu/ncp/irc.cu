// A block takes a token, and its states pass through the registers once.
#include "assay/gpu/ncp/router.cuh"

namespace assay::gpu::ncp {
namespace {

constexpr int kDepth = 3;
constexpr int kBackwardDepth = 2;

template <class Access>
__global__ void __maxnreg__(Access::kIsWhole ? 128 : 80)
    ncp_irc(Access access, const __grid_constant__ Irc a,
            const __grid_constant__ RouteReading reading) {
  using Row = Run<kRouteShare<Access>>;
  const Share<Access, kRouteShare<Access>> share(access, a.width);
  auto rows = token_rows<kDepth>(share, reading);
  TokenRouter<Access> router(share, a, a.router);
  const int last = a.sources.count - 1;
#pragma unroll 1
  for (unsigned token = blockIdx.x; token < a.tokens; token += gridDim.x) {
    const auto latest = rows.next();
    router.weigh(latest);
    Row out = share.widen(latest) * router.weight(last);
#pragma unroll 1
    for (int j = 0; j < last; ++j) out = out + rows.next_values() * router.weight(j);
    share.store(a.out, token, out);
  }
}

template <class Access>
__global__ void __maxnreg__(Access::kIsWhole ? 168 : 80)
    ncp_irc_backward(Access access, const __grid_constant__ IrcBackward a,
                     const __grid_constant__ RouteReading reading, RouterNotes notes) {
  using Row = Run<kRouteShare<Access>>;
  __shared__ WarpParts<kMostSources, kRouteWarps<Access>> d_weights;
  const Share<Access, kRouteShare<Access>> share(access, a.width);
  auto rows = token_rows<kBackwardDepth>(share, reading);
  d_weights.clear();
  TokenRouter<Access> router(share, a, a.router);
  const int last = a.sources.count - 1;
  auto latest = rows.next();
  router.weigh(latest);
#pragma unroll 1
  for (unsigned token = blockIdx.x; token < a.tokens; token += gridDim.x) {
    const SourceGradients d_sources(share, a.d_sources, token);
    const auto upstream = rows.next();
    const RowDot<Access, kRouteShare<Access>> product(upstream);
    const Row d_out = share.widen(upstream);
    d_weights.put(last, Run<1>{product.with(latest)});
#pragma unroll 1
    for (int j = 0; j < last; ++j) {
      d_weights.put(j, Run<1>{product.with(rows.next())});
      d_sources.store(j, d_out * router.weight(j));
    }
    latest = rows.next();
    __syncthreads();
    d_sources.store(last, router.backward(d_weights.total(min(lane(), last)),
                                          d_out * router.weight(last), notes, token, latest));
  }
}

}  // namespace

void enqueue(const Irc& a, Queue& queue) {
  if (!fits_a_block(a, queue)) return;
  const int last = a.sources.count - 1;
  const auto run = [&]<class Access>(Access access) {
    const auto kernel = ncp_irc<Access>;
    start(queue, kernel, token_grid<kDepth, Access, kRouteShare<Access>>(kernel, a.tokens, a.width),
          access, a, reading_of(a, {source_of(a, last)}, last));
  };
  with_route_access(a, run, a.router.w1, a.out);
}

void enqueue(const IrcBackward& a, Queue& queue) {
  if (!fits_a_block(a, queue)) return;
  const int last = a.sources.count - 1;
  const auto run = [&]<class Access>(Access access) {
    const auto kernel = ncp_irc_backward<Access>;
    const Grid grid =
        token_grid<kBackwardDepth, Access, kRouteShare<Access>>(kernel, a.tokens, a.width);
    const RouterNotes notes(a, grid.blocks, queue);
    start(queue, kernel, grid, access, a, reading_of(a, {source_of(a, last), a.d_out}, last),
          notes);
    add_parts(queue, a.type,
              {{w1_gradient(a, source_of(a, last), notes, queue), a.d_router.w1},
               {notes.w2, a.d_router.w2},
               {notes.bias, a.d_router.bias}});
  };
  with_route_access(a, run, a.router.w1, a.d_out, a.d_sources);
}

}  // namespace assay::gpu::ncp
