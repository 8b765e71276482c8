// The small network that weighs a token's sources, and what the routes share beside it.
#pragma once

#include "assay/gpu/ncp/moments.cuh"
#include "assay/gpu/ncp/ring.cuh"
#include "assay/gpu/ncp/routes.h"

namespace assay::gpu::ncp {

inline bool fits_a_block(const Route& a, Queue& queue) {
  queue.require(a.sources.count > 0 && a.sources.count <= kMostSources,
                "there must be from 1 to 32 sources");
  return fits_a_block(a.width, queue);
}

inline Input<2> source_of(const Route& a, int j) {
  return {a.sources.data[j], {a.sources.stride[0], a.sources.stride[1]}};
}

// A tensor that is aligned only if every source is.
inline Input<2> any_source(const Route& a) {
  Input<2> worst = source_of(a, 0);
  for (int j = 0; j < a.sources.count; ++j) {
    if (!has_aligned_rows(source_of(a, j), a.type)) worst = source_of(a, j);
  }
  return worst;
}

using RouteReading = Reading<2 * kMostSources + 1>;

// `first`, and then the sources below `count`.
inline RouteReading reading_of(const Route& a, std::initializer_list<Input<2>> first, int count) {
  RouteReading reading(a.tokens, first);
  for (int j = 0; j < count; ++j) reading.add(source_of(a, j));
  return reading;
}

// A token's row of each source's gradient in turn.
template <class Access>
class SourceGradients {
 public:
  __device__ SourceGradients(const Share<Access>& share, const Output<3>& d_sources, int token)
      : share_(share),
        rows_{share.row(Output<2>{d_sources.data, {d_sources.stride[1]}}, token).data,
              {d_sources.stride[0], d_sources.stride[2]}} {}

  __device__ void store(int j, const Values& values) const { share_.store(rows_, j, values); }

 private:
  const Share<Access>& share_;
  Output<2> rows_;
};

// Lane j holds number j, and lanes from `count` on hold 0.
__device__ __forceinline__ float softmax_over_lanes(float x, int count) {
  const float top = largest_over_lanes(lane() < count ? x : -INFINITY);
  const float faded = lane() < count ? expf(x - top) : 0;
  return faded / sum_over_lanes<32>(faded);
}

__device__ __forceinline__ float softmax_backward(float weight, float d_weight) {
  return weight * (d_weight - sum_over_lanes<32>(weight * d_weight));
}

// What the weights' gradients need of each token: [T, 32] each.
struct RouterNotes {
  RouterNotes(const Route& a, Queue& queue)
      : d_inner(queue.take<float>(int64_t{a.tokens} * kMostSources)),
        hidden(queue.take<float>(int64_t{a.tokens} * kMostSources)),
        d_scores(queue.take<float>(int64_t{a.tokens} * kMostSources)) {}

  float* d_inner;
  float* hidden;
  float* d_scores;
};

// `input` is what the router read.
void add_router_gradients(const Route& a, const Input<2>& input, const RouterNotes& notes,
                          const RouterGradients& gradients, Queue& queue);

// The whole block makes it and calls it. In every warp, lane j has the numbers of source j.
template <class Access>
class TokenRouter {
 public:
  __device__ TokenRouter(const Share<Access>& share, const Route& a, const Router& router)
      : share_(share), router_(router), count_(a.sources.count) {
    for (auto& parts : memory().parts) parts.clear();
    for (int i = threadIdx.x; i < kMostSources * kMostSources; i += blockDim.x) {
      const int row = i / kMostSources;
      const int column = i % kMostSources;
      const int64_t place = row * router.w2.stride[0] + column * router.w2.stride[1];
      memory().w2[row][column] =
          max(row, column) < count_ ? load_float(router.w2.data, a.type, place) : 0;
    }
    const bool has_bias = is_source() && router.bias.data != nullptr;
    bias_ = has_bias ? load_float(router.bias.data, a.type, lane() * router.bias.stride[0]) : 0;
  }

  // It has one barrier.
  __device__ void weigh(const Values& x) {
    turn_ ^= 1;
    auto& parts = memory().parts[turn_];
    Input<1> row = share_.row(router_.w1, 0);
#pragma unroll 1
    for (int j = 0; j < count_; j += 2) {
      const auto first = share_.template fetch<Use::often>(row);
      if (j + 1 < count_) row = after(row);
      const auto second = share_.template fetch<Use::often>(row);
      row = after(row);
      parts.put(j, Run<2>{dot(share_.widen(first), x), dot(share_.widen(second), x)});
    }
    __syncthreads();
    inner_ = is_source() ? parts.total(lane()) : 0;
    below_ = 0.5F + 0.5F * erff(inner_ * 0.707106781F);
    const float score =
        bias_ + times(inner_ * below_, [&](int j) { return memory().w2[lane()][j]; });
    weight_ = router_.softmax ? softmax_over_lanes(score, count_) : score;
  }

  __device__ float weight(int j) const { return from_lane(weight_, j); }

  // Adds the gradient of x to `d_x`. Lane j gives that of weight j.
  __device__ Values backward(float d_weight, Values d_x, const RouterNotes& notes,
                             int token) const {
    if (!is_source()) d_weight = 0;
    const float d_score = router_.softmax ? softmax_backward(weight_, d_weight) : d_weight;
    const float density = 0.398942280F * expf(-0.5F * inner_ * inner_);
    const float d_inner =
        times(d_score, [&](int j) { return memory().w2[j][lane()]; }) * (below_ + inner_ * density);
    if (threadIdx.x < 32) {
      const int64_t place = int64_t{token} * kMostSources + lane();
      notes.d_inner[place] = d_inner;
      notes.hidden[place] = inner_ * below_;
      notes.d_scores[place] = d_score;
    }
    Input<1> row = share_.row(router_.w1, 0);
#pragma unroll 2
    for (int j = 0; j < count_; ++j, row = after(row))
      d_x = d_x + share_.weights(row) * from_lane(d_inner, j);
    return d_x;
  }

 private:
  struct Memory {
    WarpParts<kMostSources> parts[2];  // In turn, as in BlockSum.
    float w2[kMostSources][kMostSources + 1];
  };
  __device__ static Memory& memory() {
    __shared__ Memory of_block;
    return of_block;
  }

  __device__ bool is_source() const { return lane() < count_; }
  // The next row of W₁.
  __device__ Input<1> after(const Input<1>& row) const {
    return share_.row(Input<2>{row.data, {router_.w1.stride[0], row.stride[0]}}, 1);
  }

  // Σ entry(j) · (lane j's x). Past the sources both are 0.
  template <class Entry>
  __device__ float times(float x, Entry entry) const {
    float total = 0;
#pragma unroll 1
    for (int j = 0; j < count_; j += 4) {
#pragma unroll
      for (int k = 0; k < 4; ++k) total += entry(j + k) * from_lane(x, j + k);
    }
    return total;
  }

  const Share<Access>& share_;
  const Router& router_;
  int count_;
  int turn_ = 0;
  float bias_;
  float inner_;  // W₁x
  float below_;  // GELU is its argument times this.
  float weight_;
};

}  // namespace assay::gpu::ncp
