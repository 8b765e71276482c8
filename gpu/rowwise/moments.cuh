// What a norm needs of a row that a block holds, and its derivative.
#pragma once

#include "assay/gpu/rowwise/block_sum.cuh"

namespace assay::gpu::rowwise {

// The normalised row is y = factor·(x − mean). g is its gradient, less g's mean for LayerNorm.
struct Moments {
  __device__ Values normalized(const Values& x) const { return x * factor + -mean * factor; }

  // The gradient of x, times `weight`.
  template <int Count>
  __device__ Run<Count> backward(const Run<Count>& x, const Run<Count>& g, float weight = 1) const {
    const float slope = -along * factor * factor * weight;
    return tabulate<Count>(
        [&](int i) { return fmaf(g.x[i], factor * weight, fmaf(x.x[i], slope, -mean * slope)); });
  }

  float mean;
  float factor;
  float along;  // The mean of g·y.
};

// Never fused with the product that made g: a row of one element must give exactly 0.
template <int Count>
__device__ __forceinline__ Run<Count> less(const Run<Count>& g, float mean) {
  return tabulate<Count>([&](int i) { return __fsub_rn(g.x[i], mean); });
}

// From Σx² and Σg·x.
__device__ __forceinline__ Moments rms_moments(float squares, float products, float over_width,
                                               float epsilon = kEpsilon) {
  const float factor = rsqrtf(squares * over_width + epsilon);
  return {0, factor, products * over_width * factor};
}

// One round of sums of x and x² gives the variance, unless the mean is the larger of the two and
// would cancel its digits. Then the mean is taken out of x, and a second round works on the rest.
// `sums(x)` gives the block's Σx and Σx², and perhaps Σg·x and Σg. `totals` is the first round's.
template <class Access, int Count, class Accumulator, class Totals>
__device__ __forceinline__ Moments centred_moments(const Share<Access, Count>& share,
                                                   float over_width, Run<Count>& x,
                                                   Accumulator sums, const Totals& totals) {
  auto means = totals * over_width;
  if (2 * means.x[0] * means.x[0] > means.x[1]) {
    x = tabulate<Count>([&](int i) { return x.x[i] - (share.has(i) ? means.x[0] : 0); });
    means = sums(x) * over_width;
  }
  const float mean = means.x[0];
  const float factor = rsqrtf(fabsf(means.x[1] - mean * mean) + kEpsilon);
  if constexpr (std::is_same_v<decltype(means), Run<4>>) {
    return {mean, factor, (means.x[2] - mean * means.x[3]) * factor};
  } else {
    return {mean, factor, 0};
  }
}

template <class Access, int Count, class Accumulator>
__device__ __forceinline__ Moments centred_moments(const Share<Access, Count>& share,
                                                   float over_width, Run<Count>& x,
                                                   Accumulator sums) {
  return centred_moments(share, over_width, x, sums, sums(x));
}

template <class Access, int Count, int Warps>
__device__ __forceinline__ Moments layer_moments(const Share<Access, Count>& share,
                                                 float over_width, Run<Count>& x,
                                                 BlockSum<Warps>& block_sum) {
  return centred_moments(share, over_width, x,
                         [&](const Run<Count>& y) { return block_sum(Run<2>{sum(y), dot(y, y)}); });
}

}  // namespace assay::gpu::rowwise
