// What the codebook's kernels for fp32 tensors share. Each operand goes to the tensor cores in two
// tf32 parts. Those round their sums down, so the small products come first, while the sum is
// small.
#pragma once

#include "assay/gpu/ncp/segment_tiles.cuh"
#include "assay/gpu/ncp/tf32.cuh"
#include "assay/gpu/rowwise/ring.cuh"

namespace assay::gpu::ncp::tf32 {

using namespace tensor_cores;

using Access = Aligned<float>;
inline constexpr int kTileTerms = kRowBytes / sizeof(float);
inline constexpr int kTileSteps = kTileTerms / 8;

// Of a row that `Lanes` lanes share. If it does not exist, it loads as 0 and is not stored.
template <int Lanes>
__device__ Share<Access, kSide / Lanes> share_of(int width, bool exists = true) {
  return {Access{}, exists ? width : 0, lane() % Lanes, Lanes};
}

template <class Void>
__device__ Strided<Void, 1> row_of(const Strided<Void, 3>& x, int64_t row, int segment) {
  return slice(slice(x, row, Access::size()), segment, Access::size());
}

template <int Count>
__device__ Run<Count> softmax(Run<Count> x, int codewords) {
  constexpr int kLanes = kSide / Count;
  const auto share = share_of<kLanes>(codewords);
  x = tabulate<Count>([&](int i) { return share.has(i) ? x.x[i] : -INFINITY; });
  const float top = largest_over_lanes<kLanes>(largest(x));
  x = tabulate<Count>([&](int i) { return fading_exp(x.x[i] - top); });
  return x * (1 / sum_over_lanes<kLanes>(sum(x)));
}

// The right operand of 32 terms. It has a row for each column of the result.
using TermTile = SwizzledTile<kSide>;

__device__ __forceinline__ float& element(TermTile& tile, int column, int term) {
  return reinterpret_cast<float*>(&tile.piece(column, term / 4))[term % 4];
}

// A warp's left operand, for `Steps` times 8 terms.
template <int Steps>
class SplitFragments {
 public:
  // value(step, q) is this lane's row q % 2, at the step's term lane % 4 + q / 2 · 4.
  template <class Value>
  __device__ explicit SplitFragments(Value value) {
#pragma unroll
    for (int i = 0; i < 4 * Steps; ++i) {
      const Split<1> parts({value(i / 4, i % 4)});
      high_[i / 4].quarter[i % 4] = __float_as_uint(parts.high.x[0]);
      low_[i / 4].quarter[i % 4] = __float_as_uint(parts.low.x[0]);
    }
  }

  // By a whole group: d = this · (high + low).
  __device__ void start_products(RowAccumulator& d, const TermTile* high, const TermTile* low) {
    fence_registers(high_);
    fence_registers(low_);
    wgmma_fence();
    start(d, low_, high, false);
    start(d, high_, low, true);
    start(d, high_, high, true);
    wgmma_commit();
  }
  __device__ void wait(RowAccumulator& d) {
    wgmma_wait();
    fence_registers(d);
    fence_registers(high_);
    fence_registers(low_);
  }

 private:
  __device__ static void start(RowAccumulator& d, const Fragment* a, const TermTile* b,
                               bool accumulate) {
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
#pragma unroll
      for (int half = 0; half < 2; ++half)
        wgmma_tf32(d + 4 * half, a[step], b[step / kTileSteps].columns(step % kTileSteps, 4 * half),
                   accumulate || step > 0);
    }
  }

  Fragment high_[Steps];
  Fragment low_[Steps];
};

}  // namespace assay::gpu::ncp::tf32
