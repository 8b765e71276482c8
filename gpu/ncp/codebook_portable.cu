// The codebook's products for any type, size and strides. Each is a tiled product in fp32, with
// its own operands and its own term.
#include "assay/gpu/ncp/codebook_kernels.h"
#include "assay/gpu/rowwise/block_sum.cuh"

namespace assay::gpu::ncp::portable {
namespace {

constexpr int kTile = 64;
constexpr int kDepth = 16;
constexpr int kOwn = 4;  // A thread has so many rows by so many columns.
constexpr int kAcross = kTile / kOwn;
constexpr int kThreads = kAcross * kAcross;

struct Patch {
  float x[kOwn][kOwn];
};

// Within the tile. Sixteen adjacent lanes have the same rows.
__device__ int patch_row(int i) { return threadIdx.x / kAcross * kOwn + i; }
__device__ int patch_column(int j) { return threadIdx.x % kAcross * kOwn + j; }

// A tile's rows or columns, of which `count` exist. `value(i, k)` is read only for those.
template <class Value>
struct Side {
  int64_t count;
  bool terms_are_adjacent;  // In memory.
  Value value;
};
template <class Value>
__device__ Side<Value> side(int64_t count, bool terms_are_adjacent, Value value) {
  return {count, terms_are_adjacent, value};
}

using Stage = float[kDepth][kTile + 4];

template <class Value>
__device__ void stage(Stage& to, const Side<Value>& from, int first, int end) {
#pragma unroll
  for (int place = threadIdx.x; place < kTile * kDepth; place += kThreads) {
    const int i = from.terms_are_adjacent ? place / kDepth : place % kTile;
    const int k = from.terms_are_adjacent ? place % kDepth : place / kTile;
    to[k][i] = i < from.count && k < end - first ? from.value(i, first + k) : 0;
  }
}

// Σ term(left(i, k), right(j, k)) over k in [begin, end). The term of two zeros must be 0.
template <class Left, class Right, class Term>
__device__ Patch product(const Left& left, const Right& right, int begin, int end, Term term) {
  __shared__ __align__(16) Stage lefts, rights;
  Patch sums{};
  for (int64_t first = begin; first < end; first += kDepth) {
    __syncthreads();
    stage(lefts, left, first, end);
    stage(rights, right, first, end);
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < kDepth; ++k) {
      const auto a = WideAccess<float>::load<kOwn>({lefts[k], {}, patch_row(0)});
      const auto b = WideAccess<float>::load<kOwn>({rights[k], {}, patch_column(0)});
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
#pragma unroll
        for (int j = 0; j < kOwn; ++j) sums.x[i][j] += term(a.x[i], b.x[j]);
      }
    }
  }
  return sums;
}

template <class Left, class Right>
__device__ Patch product(const Left& left, const Right& right, int begin, int end) {
  return product(left, right, begin, end, [](float a, float b) { return a * b; });
}

// visit(i, j) for this thread's elements among a tile's first `rows` and `columns`.
template <class Visit>
__device__ void for_own(int64_t rows, int64_t columns, Visit visit) {
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
#pragma unroll
    for (int j = 0; j < kOwn; ++j) {
      if (patch_row(i) < rows && patch_column(j) < columns) visit(i, j);
    }
  }
}

template <class Void>
__device__ int64_t offset(const Strided<Void, 3>& x, int64_t i, int64_t j, int64_t k) {
  return i * x.stride[0] + j * x.stride[1] + k * x.stride[2];
}

// A block takes one segment, and a tile of concepts or a share of them.
struct Place {
  __device__ explicit Place(const Segmented& of)
      : a(of), segment(blockIdx.x % a.segments), turn(blockIdx.x / a.segments) {}

  __device__ float of_codebook(int codeword, int channel) const {
    return load_float(a.codebook.data, a.type, offset(a.codebook, segment, codeword, channel));
  }
  __device__ float of(const Input<3>& x, int row, int column) const {
    return load_float(x.data, a.type, offset(x, row, segment, column));
  }
  __device__ void store(const Output<3>& x, int row, int column, float value) const {
    store_float(x.data, a.type, offset(x, row, segment, column), value);
  }

  __device__ int first_row() const { return turn * kTile; }
  __device__ int rows() const { return a.concepts - first_row(); }
  __device__ auto rows_of(const Input<3>& x) const {
    return side(rows(), true, [this, &x](int i, int k) { return of(x, first_row() + i, k); });
  }
  __device__ auto codewords_from(int first) const {
    return side(a.codewords - first, true,
                [this, first](int j, int k) { return of_codebook(first + j, k); });
  }

  const Segmented& a;
  int segment;
  int turn;
};

Grid row_tiles(const Segmented& a) { return {parts_of(a.concepts, kTile) * a.segments, kThreads}; }

// From the differences, which no common offset can harm.
__global__ void __launch_bounds__(kThreads)
    ncp_assign_portable(const __grid_constant__ Assign a, const __grid_constant__ Input<3> pooled) {
  const Place place(a);
  float least[kOwn] = {INFINITY, INFINITY, INFINITY, INFINITY};
  int nearest[kOwn] = {};
  const auto consider = [&](int i, float distance, int codeword) {
    if (distance < least[i] || (distance == least[i] && codeword < nearest[i])) {
      least[i] = distance;
      nearest[i] = codeword;
    }
  };
  for (int first = 0; first < a.codewords; first += kTile) {
    const Patch distances = product(place.rows_of(pooled), place.codewords_from(first), 0,
                                    a.channels, [](float x, float e) { return (x - e) * (x - e); });
    for_own(kTile, a.codewords - first,
            [&](int i, int j) { consider(i, distances.x[i][j], first + patch_column(j)); });
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    for (int step = 1; step < kAcross; step *= 2)
      consider(i, __shfl_xor_sync(kWholeWarp, least[i], step),
               __shfl_xor_sync(kWholeWarp, nearest[i], step));
  }
  for_own(place.rows(), 1, [&](int i, int) {
    a.index.data[(place.first_row() + patch_row(i)) * a.index.stride[0] +
                 place.segment * a.index.stride[1]] = nearest[i];
  });
}

// A warp finds one softmax's largest logit, and the reciprocal of its sum.
__global__ void __launch_bounds__(kThreads)
    ncp_softmax_sums(const __grid_constant__ MixtureInputs a, float2* sums) {
  const int64_t own = int64_t{blockIdx.x} * (kThreads / 32) + threadIdx.x / 32;
  if (own >= int64_t{a.concepts} * a.segments) return;
  const auto logit = [&](int n) {
    return load_float(a.logits.data, a.type,
                      offset(a.logits, own / a.segments, own % a.segments, n));
  };
  float top = -INFINITY;
  for (int n = lane(); n < a.codewords; n += 32) top = fmaxf(top, logit(n));
  top = largest_over_lanes(top);
  float total = 0;
  for (int n = lane(); n < a.codewords; n += 32) total += expf(logit(n) - top);
  total = sum_over_lanes<32>(total);
  if (lane() == 0) sums[own] = {top, 1 / total};
}

struct Weights {
  Weights(const MixtureInputs& a, Queue& queue) : logits(a.logits) {
    if (a.raw) return;
    const int64_t count = int64_t{a.concepts} * a.segments;
    sums = queue.take<float2>(count);
    start(queue, ncp_softmax_sums, {parts_of(count, kThreads / 32), kThreads}, a, sums);
  }

  __device__ float operator()(const Place& place, int row, int codeword) const {
    const float logit = place.of(logits, row, codeword);
    if (sums == nullptr) return logit;
    const float2 sum = sums[int64_t{row} * place.a.segments + place.segment];
    return expf(logit - sum.x) * sum.y;
  }

  Input<3> logits;
  float2* sums = nullptr;
};

__global__ void __launch_bounds__(kThreads)
    ncp_mixture_portable(const __grid_constant__ Segmented a,
                         const __grid_constant__ Weights weights,
                         const __grid_constant__ Output<3> predicted) {
  const Place place(a);
  for (int first = 0; first < a.channels; first += kTile) {
    const Patch sums =
        product(side(place.rows(), true,
                     [&](int i, int n) { return weights(place, place.first_row() + i, n); }),
                side(a.channels - first, false,
                     [&](int j, int n) { return place.of_codebook(n, first + j); }),
                0, a.codewords);
    for_own(place.rows(), a.channels - first, [&](int i, int j) {
      place.store(predicted, place.first_row() + patch_row(i), first + patch_column(j),
                  sums.x[i][j]);
    });
  }
}

// A softmax needs the weighted mean of a row's products first, so it makes them twice.
__global__ void __launch_bounds__(kThreads)
    ncp_logit_gradients_portable(const __grid_constant__ MixtureBackward a,
                                 const __grid_constant__ Weights weights,
                                 const __grid_constant__ Input<3> d_predicted) {
  const Place place(a);
  float mean[kOwn] = {};
#pragma unroll 1
  for (int pass = a.raw ? 1 : 0; pass < 2; ++pass) {
    for (int first = 0; first < a.codewords; first += kTile) {
      const Patch d_weights =
          product(place.rows_of(d_predicted), place.codewords_from(first), 0, a.channels);
      for_own(place.rows(), a.codewords - first, [&](int i, int j) {
        const int row = place.first_row() + patch_row(i);
        const int codeword = first + patch_column(j);
        const float weight = a.raw ? 1 : weights(place, row, codeword);
        if (pass == 0) mean[i] += weight * d_weights.x[i][j];
        if (pass == 1)
          place.store(a.d_logits, row, codeword, weight * (d_weights.x[i][j] - mean[i]));
      });
    }
#pragma unroll
    for (float& x : mean) x = sum_over_lanes<kAcross>(x);
  }
}

// A block's part is over its share of the concepts.
__global__ void __launch_bounds__(kThreads)
    ncp_codebook_gradient_portable(const __grid_constant__ Segmented a,
                                   const __grid_constant__ Weights weights,
                                   const __grid_constant__ Input<3> d_predicted, Parts parts) {
  const Place place(a);
  const int begin = a.concepts * int64_t{place.turn} / parts.count;
  const int end = a.concepts * (place.turn + int64_t{1}) / parts.count;
  float* const part = parts[place.turn] + int64_t{place.segment} * a.codewords * a.channels;
  for (int n = 0; n < a.codewords; n += kTile) {
    for (int c = 0; c < a.channels; c += kTile) {
      const Patch patch = product(
          side(a.codewords - n, false, [&](int i, int row) { return weights(place, row, n + i); }),
          side(a.channels - c, false,
               [&](int j, int row) { return place.of(d_predicted, row, c + j); }),
          begin, end);
      for_own(a.codewords - n, a.channels - c, [&](int i, int j) {
        part[int64_t{n + patch_row(i)} * a.channels + c + patch_column(j)] = patch.x[i][j];
      });
    }
  }
}

// Enough to fill the device, and no more than there are tiles.
Parts take_shares(const Segmented& a, Queue& queue) {
  const int64_t wanted = parts_of(3 * multiprocessors(), a.segments);
  return take_codebooks(a, std::min(wanted, parts_of(a.concepts, kTile)), queue);
}

}  // namespace

void assign(const Assign& a, Queue& queue) {
  start(queue, ncp_assign_portable, row_tiles(a), a, by_segments(a, a.pooled));
}

void mix(const Mixture& a, Queue& queue) {
  start(queue, ncp_mixture_portable, row_tiles(a), a, Weights(a, queue),
        by_segments(a, a.predicted));
}

Parts mix_backward(const MixtureBackward& a, Queue& queue) {
  const Weights weights(a, queue);
  const Input<3> d_predicted = by_segments(a, a.d_predicted);
  const Parts parts = take_shares(a, queue);
  start(queue, ncp_logit_gradients_portable, row_tiles(a), a, weights, d_predicted);
  start(queue, ncp_codebook_gradient_portable, {parts.count * a.segments, kThreads}, a, weights,
        d_predicted, parts);
  return parts;
}

}  // namespace assay::gpu::ncp::portable
