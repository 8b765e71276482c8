// The small network that weighs a token's sources, and what the routes share beside it.
#pragma once

#include "assay/gpu/ncp/routes.h"
#include "assay/gpu/ncp/row_dot.cuh"
#include "assay/gpu/rowwise/moments.cuh"
#include "assay/gpu/rowwise/ring.cuh"
#include "assay/gpu/rowwise/totals.h"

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
template <class Own>
class SourceGradients {
 public:
  __device__ SourceGradients(const Own& share, const Output<3>& d_sources, int token)
      : share_(share),
        rows_{share.row(Output<2>{d_sources.data, {d_sources.stride[1]}}, token).data,
              {d_sources.stride[0], d_sources.stride[2]}} {}

  template <int Count>
  __device__ void store(int j, const Run<Count>& values) const {
    share_.store(rows_, j, values);
  }

 private:
  const Own& share_;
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

// What a backward kernel leaves for the weights' gradients.
struct RouterNotes {
  RouterNotes(const Route& a, int64_t blocks, Queue& queue)
      : d_inner(queue.take<float>(int64_t{a.tokens} * kMostSources)),
        w2(take_parts(queue, blocks, a.sources.count, a.sources.count)),
        bias(take_parts(queue, blocks, a.sources.count)) {}

  float* d_inner;  // [T, 32]
  Parts w2;
  Parts bias;
};

// Of W₁'s gradient. `input` is what the router read.
Parts w1_gradient(const Route& a, const Input<2>& input, const RouterNotes& notes, Queue& queue);

// A thread's elements of a row. On 16-bit rows the routes are short of instructions before they are
// short of bytes, and a longer share has fewer sums over the block and addresses for each element.
template <class Access>
inline constexpr int kRouteShare = Access::kIsWhole ? 2 * kShare : kShare;
template <class Access>
inline constexpr int kRouteWarps = kWidestRow / kRouteShare<Access> / 32;

template <class Use, class... Tensors>
void with_route_access(const Route& a, Use use, const Tensors&... tensors) {
  const auto choose = [&]<class Access>(Access access) {
    if constexpr (Access::kIsNarrow) {
      using Longer = Whole<typename Access::Type>;
      if (a.width % (32 * kRouteShare<Longer>) == 0) return use(Longer{});
    }
    use(access);
  };
  with_access(a.type, a.width, choose, any_source(a), tensors...);
}

// The whole block makes it and calls it. In every warp, lane j has the numbers of source j.
//
// `FetchesAhead` sends for the rows of W₁ a step before their use. It takes registers, and is for a
// kernel with too few warps to hide the wait.
template <class Access, bool FetchesAhead = false>
class TokenRouter {
 public:
  static constexpr int kCount = kRouteShare<Access>;
  using Own = Share<Access, kCount>;
  using Raw = typename Own::Raw;

  __device__ TokenRouter(const Own& share, const Route& a, const Router& router)
      : share_(share),
        router_(router),
        count_(a.sources.count),
        cached_rows_(kCachedBytes / (a.width * size_of(a.type))) {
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
  __device__ void weigh(const Raw& input) {
    weigh(input, first_rows(), [](int, const Raw&) {});
  }

  __device__ float weight(int j) const { return from_lane(weight_, j); }

  // Adds the gradient of x to `d_x`. Lane j gives that of weight j. It also weighs the `next`
  // token, so that one pass over W₁ serves both.
  __device__ Run<kCount> backward(float d_weight, Run<kCount> d_x, const RouterNotes& notes,
                                  int token, const Raw& next) {
    const Rows first = first_rows();
    if (!is_source()) d_weight = 0;
    const float d_score = router_.softmax ? softmax_backward(weight_, d_weight) : d_weight;
    const float density = 0.398942280F * expf(-0.5F * inner_ * inner_);
    const float d_inner =
        times(d_score, [&](int j) { return memory().w2[j][lane()]; }) * (below_ + inner_ * density);
    if (threadIdx.x < 32) notes.d_inner[int64_t{token} * kMostSources + lane()] = d_inner;
    const bool is_first = token == blockIdx.x;
    if (threadIdx.x < count_) add_to(notes.bias[blockIdx.x] + lane(), d_score, is_first);
    float* const d_w2 = notes.w2[blockIdx.x] + lane();
#pragma unroll 1
    for (int j = threadIdx.x / 32; j < count_; j += blockDim.x / 32) {
      const float term = from_lane(d_score, j) * (inner_ * below_);
      if (is_source()) add_to(d_w2 + j * count_, term, is_first);
    }
    weigh(next, first,
          [&](int j, const Raw& row) { d_x = d_x + Own::widen(row) * from_lane(d_inner, j); });
    return d_x;
  }

 private:
  static constexpr int kBatch = Access::kIsWhole ? 4 : 2;  // Rows of W₁ in flight.
  // Of W₁, in L1. If more came in than fit, each row would push out the next one that is needed.
  static constexpr int kCachedBytes = 96 << 10;

  struct Rows {
    Raw batch[kBatch];
    Input<1> next;
  };

  struct Memory {
    WarpParts<kMostSources, kRouteWarps<Access>> parts[2];  // In turn, as in BlockSum.
    float w2[kMostSources][kMostSources + 1];
  };
  __device__ static Memory& memory() {
    __shared__ Memory of_block;
    return of_block;
  }

  // Those from `j` on. Past the sources, the last row stands in.
  __device__ void fetch(Rows& rows, int j) const {
    const auto each = [&]<Use How>() {
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        rows.batch[k] = share_.template fetch<How>(rows.next);
        if (j + k + 1 < count_) rows.next = after(rows.next);
      }
    };
    if (j < cached_rows_) {
      each.template operator()<Use::often>();
    } else {
      each.template operator()<Use::once>();
    }
  }

  __device__ Rows first_rows() const {
    Rows rows;
    rows.next = share_.row(router_.w1, 0);
    if (FetchesAhead) fetch(rows, 0);
    return rows;
  }

  // Also calls visit(j, row j of W₁).
  template <class Visit>
  __device__ void weigh(const Raw& input, Rows rows, Visit visit) {
    turn_ ^= 1;
    auto& parts = memory().parts[turn_];
    const RowDot<Access, kCount> x(input);
#pragma unroll 1
    for (int j = 0; j < count_; j += kBatch) {
      if (!FetchesAhead) fetch(rows, j);
      const auto products = tabulate<kBatch>([&](int k) {
        visit(j + k, rows.batch[k]);
        return x.with(rows.batch[k]);
      });
      if (FetchesAhead && j + kBatch < count_) fetch(rows, j + kBatch);
      parts.put(j, products);
    }
    __syncthreads();
    inner_ = is_source() ? parts.total(lane()) : 0;
    below_ = 0.5F + 0.5F * erff(inner_ * 0.707106781F);
    const float score =
        bias_ + times(inner_ * below_, [&](int j) { return memory().w2[lane()][j]; });
    weight_ = router_.softmax ? softmax_over_lanes(score, count_) : score;
  }

  // No other thread has this sum, so its order is fixed. The atomic form only spares the wait.
  __device__ static void add_to(float* sum, float term, bool is_first) {
    __builtin_assume(__isGlobal(sum));
    if (is_first) {
      *sum = term;
    } else {
      atomicAdd(sum, term);
    }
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

  const Own& share_;
  const Router& router_;
  int count_;
  int cached_rows_;
  int turn_ = 0;
  float bias_;
  float inner_;  // W₁x
  float below_;  // GELU is its argument times this.
  float weight_;
};

}  // namespace assay::gpu::ncp
