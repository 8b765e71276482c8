// A block holds a row in its registers.
#include "assay/gpu/ncp/block.h"
#include "assay/gpu/rowwise/moments.cuh"
#include "assay/gpu/rowwise/ring.cuh"
#include "assay/gpu/rowwise/totals.h"

namespace assay::gpu::ncp {
namespace {

template <class Access>
__global__ void __launch_bounds__(kRowThreads)
    ncp_norm(Access access, const __grid_constant__ Norm a, float over_width) {
  const Share<Access> share(access, a.width);
  BlockSum block_sum;
  Values x = share.load(a.x, blockIdx.x);
  if (a.bias.data == nullptr) {
    const float factor = rms_moments(block_sum(dot(x, x)), 0, over_width).factor;
    share.store(a.out, blockIdx.x, x * factor * share.weights(a.weight));
  } else {
    const Moments moments = layer_moments(share, over_width, x, block_sum);
    share.store(a.out, blockIdx.x,
                moments.normalized(x) * share.weights(a.weight) + share.weights(a.bias));
  }
}

constexpr int kDepth = 4;

template <class Access, bool Centred>
__global__ void __launch_bounds__(kRowThreads)
    ncp_norm_backward(Access access, const __grid_constant__ NormBackward a,
                      const __grid_constant__ Reading<2> reading, float over_width,
                      Parts weight_parts, Parts bias_parts) {
  const Share<Access> share(access, a.width);
  auto rows = token_rows<kDepth>(share, reading);
  BlockSum block_sum;
  const auto weight = share.template fetch<Use::often>(a.weight);
  Values d_weight{};
  Values d_bias{};
#pragma unroll 1
  for (unsigned token = blockIdx.x; token < a.tokens; token += gridDim.x) {
    Values x = rows.next_values();
    const Values d_out = rows.next_values();
    Values g = d_out * share.widen(weight);
    Moments moments;
    if constexpr (Centred) {
      Run<4> sums;
      moments = centred_moments(share, over_width, x, [&](const Values& y) {
        return sums = block_sum(Run<4>{sum(y), dot(y, y), dot(g, y), sum(g)});
      });
      g = less(g, sums.x[3] * over_width);
      d_bias = d_bias + d_out;
    } else {
      const Run<2> sums = block_sum(Run<2>{dot(x, x), dot(g, x)});
      moments = rms_moments(sums.x[0], sums.x[1], over_width);
    }
    share.store(a.d_x, token, moments.backward(x, g));
    d_weight = d_weight + moments.normalized(x) * d_out;
  }
  share.store_part(weight_parts[blockIdx.x], d_weight);
  if constexpr (Centred) share.store_part(bias_parts[blockIdx.x], d_bias);
}

}  // namespace

void enqueue(const Norm& a, Queue& queue) {
  if (!fits_a_block(a.width, queue)) return;
  const auto run = [&]<class Access>(Access access) {
    start(queue, ncp_norm<Access>, whole_rows(a.tokens, a.width), access, a, reciprocal(a.width));
  };
  with_access(a.type, a.width, run, a.x, a.weight, a.bias, a.out);
}

void enqueue(const NormBackward& a, Queue& queue) {
  if (!fits_a_block(a.width, queue)) return;
  const bool centred = a.bias.data != nullptr;
  const auto run = [&]<class Access>(Access access) {
    const auto kernel =
        centred ? ncp_norm_backward<Access, true> : ncp_norm_backward<Access, false>;
    const Grid grid = token_grid<kDepth, Access>(kernel, a.tokens, a.width);
    const Parts weight_parts = take_parts(queue, grid.blocks, a.width);
    const Parts bias_parts = take_parts(queue, centred ? grid.blocks : 0, a.width);
    start(queue, kernel, grid, access, a, Reading<2>(a.tokens, {a.x, a.d_out}), reciprocal(a.width),
          weight_parts, bias_parts);
    add_parts(queue, a.type,
              {{weight_parts, a.d_weight}, centred ? Total{bias_parts, a.d_bias} : Total{}});
  };
  with_access(a.type, a.width, run, a.x, a.weight, a.d_out, a.d_x);
}

}  // namespace assay::gpu::ncp
