// A block takes a token, and its sources pass through the registers once. The weights add up to 1,
// so the norm's weight and bias are applied once, to the mixture.
#include "assay/gpu/ncp/router.cuh"

namespace assay::gpu::ncp {
namespace {

constexpr int kDepth = 3;
constexpr int kBackwardDepth = 4;

// Σ weight·y over the sources. Their means are kept apart, and so cost nothing for each element.
template <int Count>
struct NormedMixture {
  __device__ void add(const Run<Count>& x, const Moments& moments, float weight) {
    rows = rows + x * (moments.factor * weight);
    means += moments.mean * (moments.factor * weight);
  }
  __device__ Run<Count> values() const { return rows - means; }

  Run<Count> rows{};
  float means = 0;
};

template <class Access>
__global__ void __maxnreg__(Access::kIsWhole ? 128 : 80)
    ncp_crc(Access access, const __grid_constant__ Crc a,
            const __grid_constant__ RouteReading reading, float over_width) {
  using Row = Run<kRouteShare<Access>>;
  const Share<Access, kRouteShare<Access>> share(access, a.width);
  auto rows = token_rows<kDepth>(share, reading);
  BlockSum<kRouteWarps<Access>> block_sum;
  TokenRouter<Access> router(share, a, a.router);
#pragma unroll 1
  for (unsigned token = blockIdx.x; token < a.tokens; token += gridDim.x) {
    const auto target = rows.next();
    router.weigh(target);
    NormedMixture<kRouteShare<Access>> mixture;
#pragma unroll 1
    for (int j = 0; j < a.sources.count; ++j) {
      Row x = rows.next_values();
      const Moments moments = layer_moments(share, over_width, x, block_sum);
      mixture.add(x, moments, router.weight(j));
    }
    const Row normed = mixture.values() * share.weights(a.norm_weight) + share.weights(a.norm_bias);
    share.store(a.out, token, share.widen(target) + normed * share.weights(a.scale));
  }
}

struct VectorParts {
  Parts scale;
  Parts norm_weight;
  Parts norm_bias;
};

template <class Access>
__global__ void __maxnreg__(Access::kIsWhole ? 255 : 128)
    ncp_crc_backward(Access access, const __grid_constant__ CrcBackward a,
                     const __grid_constant__ RouteReading reading, float over_width,
                     RouterNotes notes, const __grid_constant__ VectorParts parts) {
  using Row = Run<kRouteShare<Access>>;
  const Share<Access, kRouteShare<Access>> share(access, a.width);
  auto rows = token_rows<kBackwardDepth>(share, reading);
  // Sources that share a sum over the block. Long shares leave too few warps to hide one for each.
  constexpr int kTogether = Access::kIsWhole ? 2 : 1;
  BlockSum<kRouteWarps<Access>, 4 * kTogether> block_sum;
  TokenRouter<Access, Access::kIsWhole> router(share, a, a.router);
  // Over the block's tokens: Σ d_out, and Σ d_out ⊙ mixture.
  Row plain{};
  Row mixed{};
  router.weigh(rows.next());
#pragma unroll 1
  for (unsigned token = blockIdx.x; token < a.tokens; token += gridDim.x) {
    const SourceGradients d_sources(share, a.d_sources, token);
    const auto d_out = rows.next();
    Row g = share.widen(d_out) * share.weights(a.scale) * share.weights(a.norm_weight);
    g = less(g, block_sum(sum(g)) * over_width);
    NormedMixture<kRouteShare<Access>> mixture;
    // The norm's bias adds the same to all of these, which the softmax does not see.
    float d_weight = 0;
    const auto terms = [&](const Row& y) { return Run<4>{sum(y), dot(y, y), dot(g, y), 0}; };
    const auto sums = [&](const Row& y) { return block_sum(terms(y)); };
#pragma unroll 1
    for (int first = 0; first < a.sources.count; first += kTogether) {
      const auto exists = [&](int k) { return k == 0 || first + k < a.sources.count; };
      typename Slots<Access, kRouteShare<Access>>::Raw raw[kTogether];
      rows.peek(raw);
      if (kTogether == 1) rows.drop();
      const auto totals = block_sum(
          tabulate<4 * kTogether>([&](int i) { return terms(share.widen(raw[i / 4])).x[i % 4]; }));
      // Any earlier, and the sums would wait for the copies to start.
#pragma unroll
      for (int k = 0; k < kTogether; ++k) {
        if (kTogether > 1 && exists(k)) rows.drop();
      }
#pragma unroll
      for (int k = 0; k < kTogether; ++k) {
        if (!exists(k)) break;
        Row x = share.widen(raw[k]);
        const Moments moments = centred_moments(
            share, over_width, x, sums, tabulate<4>([&](int i) { return totals.x[4 * k + i]; }));
        const float weight = router.weight(first + k);
        d_sources.store(first + k, moments.backward(x, g, weight));
        mixture.add(x, moments, weight);
        if (lane() == first + k) d_weight = moments.along;
      }
    }
    plain = plain + share.widen(d_out);
    mixed = mixed + share.widen(d_out) * mixture.values();
    share.store(a.d_target, token,
                router.backward(d_weight * static_cast<float>(a.width), share.widen(d_out), notes,
                                token, rows.next()));
  }
  share.store_part(parts.scale[blockIdx.x],
                   mixed * share.weights(a.norm_weight) + plain * share.weights(a.norm_bias));
  share.store_part(parts.norm_weight[blockIdx.x], mixed * share.weights(a.scale));
  share.store_part(parts.norm_bias[blockIdx.x], plain * share.weights(a.scale));
}

template <class Use, class... Tensors>
void with_crc_access(const CrcInputs& a, Queue& queue, Use use, const Tensors&... tensors) {
  queue.require(a.router.softmax, "CRC's router must have a softmax");
  if (!fits_a_block(a, queue)) return;
  with_route_access(a, use, a.target, a.router.w1, a.scale, a.norm_weight, a.norm_bias, tensors...);
}

}  // namespace

void enqueue(const Crc& a, Queue& queue) {
  const auto run = [&]<class Access>(Access access) {
    const auto kernel = ncp_crc<Access>;
    start(queue, kernel, token_grid<kDepth, Access, kRouteShare<Access>>(kernel, a.tokens, a.width),
          access, a, reading_of(a, {a.target}, a.sources.count), reciprocal(a.width));
  };
  with_crc_access(a, queue, run, a.out);
}

void enqueue(const CrcBackward& a, Queue& queue) {
  const auto run = [&]<class Access>(Access access) {
    const auto kernel = ncp_crc_backward<Access>;
    const Grid grid = with_most_cache(
        kernel, token_grid<kBackwardDepth, Access, kRouteShare<Access>>(kernel, a.tokens, a.width));
    const RouterNotes notes(a, grid.blocks, queue);
    const auto vector = [&] { return take_parts(queue, grid.blocks, a.width); };
    const VectorParts parts{vector(), vector(), vector()};
    start(queue, kernel, grid, access, a, reading_of(a, {a.target, a.d_out}, a.sources.count),
          reciprocal(a.width), notes, parts);
    add_parts(queue, a.type,
              {{w1_gradient(a, a.target, notes, queue), a.d_router.w1},
               {notes.w2, a.d_router.w2},
               {notes.bias, a.d_router.bias},
               {parts.scale, a.d_scale},
               {parts.norm_weight, a.d_norm_weight},
               {parts.norm_bias, a.d_norm_bias}});
  };
  with_crc_access(a, queue, run, a.d_out, a.d_target, a.d_sources);
}

}  // namespace assay::gpu::ncp
