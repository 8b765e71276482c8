// A block takes a token, and its sources pass through the registers once. The weights add up to 1,
// so the norm's weight and bias are applied once, to the mixture.
#include "assay/gpu/ncp/router.cuh"
#include "assay/gpu/ncp/totals.h"

namespace assay::gpu::ncp {
namespace {

constexpr int kDepth = 2;
constexpr int kBackwardDepth = 4;

// Σ weight·y over the sources. Their means are kept apart, and so cost nothing for each element.
struct NormedMixture {
  __device__ void add(const Values& x, const Moments& moments, float weight) {
    rows = rows + x * (moments.factor * weight);
    means += moments.mean * (moments.factor * weight);
  }
  __device__ Values values() const { return rows - means; }

  Values rows{};
  float means = 0;
};

template <class Access>
__global__ void __maxnreg__(80)
    ncp_crc(Access access, const __grid_constant__ Crc a,
            const __grid_constant__ RouteReading reading, float over_width) {
  const Share<Access> share(access, a.width);
  auto rows = token_rows<kDepth>(share, reading);
  BlockSum block_sum;
  TokenRouter router(share, a, a.router);
#pragma unroll 1
  for (unsigned token = blockIdx.x; token < a.tokens; token += gridDim.x) {
    const auto target = rows.next();
    router.weigh(share.widen(target));
    NormedMixture mixture;
#pragma unroll 1
    for (int j = 0; j < a.sources.count; ++j) {
      Values x = rows.next_values();
      const Moments moments = layer_moments(share, over_width, x, block_sum);
      mixture.add(x, moments, router.weight(j));
    }
    const Values normed =
        mixture.values() * share.weights(a.norm_weight) + share.weights(a.norm_bias);
    share.store(a.out, token, share.widen(target) + normed * share.weights(a.scale));
  }
}

struct VectorParts {
  Parts scale;
  Parts norm_weight;
  Parts norm_bias;
};

template <class Access>
__global__ void __launch_bounds__(kRowThreads)
    ncp_crc_backward(Access access, const __grid_constant__ CrcBackward a,
                     const __grid_constant__ RouteReading reading, float over_width,
                     RouterNotes notes, const __grid_constant__ VectorParts parts) {
  const Share<Access> share(access, a.width);
  auto rows = token_rows<kBackwardDepth>(share, reading);
  BlockSum block_sum;
  TokenRouter router(share, a, a.router);
  // Over the block's tokens: Σ d_out, and Σ d_out ⊙ mixture.
  Values plain{};
  Values mixed{};
#pragma unroll 1
  for (unsigned token = blockIdx.x; token < a.tokens; token += gridDim.x) {
    const SourceGradients d_sources(share, a.d_sources, token);
    router.weigh(rows.next_values());
    const auto d_out = rows.next();
    Values g = share.widen(d_out) * share.weights(a.scale) * share.weights(a.norm_weight);
    g = less(g, block_sum(sum(g)) * over_width);
    NormedMixture mixture;
    // The norm's bias adds the same to all of these, which the softmax does not see.
    float d_weight = 0;
#pragma unroll 1
    for (int j = 0; j < a.sources.count; ++j) {
      Values x = rows.next_values();
      const Moments moments = centred_moments(share, over_width, x, [&](const Values& y) {
        return block_sum(Run<4>{sum(y), dot(y, y), dot(g, y), 0});
      });
      const float weight = router.weight(j);
      d_sources.store(j, moments.backward(x, g, weight));
      mixture.add(x, moments, weight);
      if (lane() == j) d_weight = moments.along;
    }
    plain = plain + share.widen(d_out);
    mixed = mixed + share.widen(d_out) * mixture.values();
    share.store(
        a.d_target, token,
        router.backward(d_weight * static_cast<float>(a.width), share.widen(d_out), notes, token));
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
  with_access(a.type, a.width, use, any_source(a), a.target, a.router.w1, a.scale, a.norm_weight,
              a.norm_bias, tensors...);
}

}  // namespace

void enqueue(const Crc& a, Queue& queue) {
  const auto run = [&]<class Access>(Access access) {
    start(queue, ncp_crc<Access>, token_grid<kDepth, Access>(ncp_crc<Access>, a.tokens, a.width),
          access, a, reading_of(a, {a.target}, a.sources.count), reciprocal(a.width));
  };
  with_crc_access(a, queue, run, a.out);
}

void enqueue(const CrcBackward& a, Queue& queue) {
  const auto run = [&]<class Access>(Access access) {
    const RouterNotes notes(a, queue);
    const Grid grid =
        token_grid<kBackwardDepth, Access>(ncp_crc_backward<Access>, a.tokens, a.width);
    const auto vector = [&] { return take_parts(queue, grid.blocks, a.width); };
    const VectorParts parts{vector(), vector(), vector()};
    start(queue, ncp_crc_backward<Access>, grid, access, a,
          reading_of(a, {a.target, a.d_out}, a.sources.count), reciprocal(a.width), notes, parts);
    add_parts(queue, parts.scale, a.type, a.d_scale);
    add_parts(queue, parts.norm_weight, a.type, a.d_norm_weight);
    add_parts(queue, parts.norm_bias, a.type, a.d_norm_bias);
    add_router_gradients(a, a.target, notes, a.d_router, queue);
  };
  with_crc_access(a, queue, run, a.d_out, a.d_target, a.d_sources);
}

}  // namespace assay::gpu::ncp
