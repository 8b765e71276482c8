// The codebook's products on fp32 tensors, with nearly the precision of fp32.
#include "assay/gpu/ncp/block_sum.cuh"
#include "assay/gpu/ncp/codebook_kernels.h"
#include "assay/gpu/ncp/tf32.cuh"

namespace assay::gpu::ncp::tf32 {
namespace {

using Access = Aligned<float>;
constexpr int kSide = tensor_cores::kSide;
constexpr int kWarps = 12;
constexpr int kCount = kSide / 4;

// A warp takes 16 concepts of one segment. Four lanes share two of them.
using Own = Share<Access, kCount>;
using Row = Run<kCount>;
struct Rows {
  Row of[2];
};

// The columns of a row that does not exist load as 0, and are not stored.
template <int Count = kCount, int Lanes = 4>
__device__ Share<Access, Count> share_of(int width, bool exists = true) {
  return {Access{}, exists ? width : 0, lane() % Lanes, Lanes};
}

template <class Void>
__device__ Strided<Void, 1> row_of(const Strided<Void, 3>& x, int64_t row, int segment) {
  return slice(slice(x, row, Access::size()), segment, Access::size());
}

// The block's codebook or its transpose, in the order in which the lanes need it. The terms and the
// columns are both permuted so that a lane's operands and results are adjacent in their rows.
class Operand {
 public:
  __device__ static Operand& staged(const Segmented& a, bool terms_are_channels) {
    extern __shared__ uint4 operand_memory[];
    Operand& operand = *reinterpret_cast<Operand*>(operand_memory);
    const Input<2> codewords = slice(a.codebook, blockIdx.x % a.segments, Access::size());
#pragma unroll 4
    for (int n = threadIdx.x / 32; n < kSide; n += kWarps) {
      const Run<4> e = share_of<4, 32>(a.channels, n < a.codewords).load(codewords, n);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int channel = 4 * lane() + i;
        (terms_are_channels ? operand.at(n, channel) : operand.at(channel, n)) = e.x[i];
      }
    }
    __syncthreads();
    return operand;
  }

  __device__ float& at(int column, int term) {
    const int group = column / 4 % 4 * 2 + column % 2;
    return (
        &words_[term / 16][column / 16 * 2 + column / 2 % 2][4 * group + term / 4 % 4].x)[term % 4];
  }

  __device__ Rows after(const Rows& x) const {
    Rows sums{};
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      const auto left = [&](int k) {
        return Split<4>({x.of[0].x[k], x.of[1].x[k], x.of[0].x[k + 1], x.of[1].x[k + 1]});
      };
      const Split<4> a[2] = {left(i), left(i + 2)};
#pragma unroll
      for (int j = 0; j < kCount; j += 2) {
        const float4 b = words_[i / 4][j / 2][lane()];
        Run<4> term{};
        multiply_add(a[0], Split<2>({b.x, b.y}), term);
        multiply_add(a[1], Split<2>({b.z, b.w}), term);
#pragma unroll
        for (int k = 0; k < 4; ++k) sums.of[k / 2].x[j + k % 2] += term.x[k];
      }
    }
    return sums;
  }

 private:
  float4 words_[kSide / 16][kSide / 8][32];
};

// A lane's two concepts.
struct Tile {
  __device__ int64_t row(int r) const { return first + lane() / 4 + 8 * r; }
  __device__ bool has(int r) const { return row(r) < concepts; }

  __device__ Rows load(const Input<3>& x, int width) const {
    const auto one = [&](int r) {
      return Own::widen(share_of(width, has(r)).fetch(row_of(x, row(r), segment)));
    };
    return {one(0), one(1)};
  }
  __device__ void store(const Output<3>& x, int width, const Rows& rows) const {
#pragma unroll
    for (int r = 0; r < 2; ++r)
      share_of(width, has(r)).store(row_of(x, row(r), segment), rows.of[r]);
  }

  int64_t first;
  int concepts;
  int segment;
};

template <class Visit>
__device__ void for_each_tile(const Segmented& a, Visit visit) {
  const int step = gridDim.x / a.segments * kWarps * 16;
  Tile tile{(blockIdx.x / a.segments * kWarps + threadIdx.x / 32) * 16, a.concepts,
            static_cast<int>(blockIdx.x % a.segments)};
#pragma unroll 1
  for (; tile.first < a.concepts; tile.first += step) {
    __syncwarp();  // Or the compiler would try to keep the whole operand in registers.
    visit(tile);
  }
}

// Of a row that `Lanes` lanes share.
template <int Lanes, int Count>
__device__ Run<Count> softmax(Run<Count> x, int codewords) {
  const auto share = share_of<Count, Lanes>(codewords);
  x = tabulate<Count>([&](int i) { return share.has(i) ? x.x[i] : -INFINITY; });
  const float top = largest_over_lanes<Lanes>(largest(x));
  x = tabulate<Count>([&](int i) { return expf(x.x[i] - top); });
  return x * (1 / sum_over_lanes<Lanes>(sum(x)));
}

// The channel's mean, rounded to about half its spread. Whole numbers less this stay exact, and so
// do their ties.
__device__ float centre_of(Operand& codebook, int codewords, int channel) {
  const float first = codebook.at(0, channel);
  float mean = 0;
  for (int n = 0; n < codewords; ++n) mean += codebook.at(n, channel) - first;
  mean = first + mean / static_cast<float>(codewords);
  float spread = 0;
  for (int n = 0; n < codewords; ++n) spread += fabsf(codebook.at(n, channel) - mean);
  const float grid =
      __uint_as_float(__float_as_uint(spread / static_cast<float>(codewords)) & 0x7f800000);
  const float centre = grid > 0 ? rintf(mean / grid) * grid : mean;
  return isfinite(centre) ? centre : 0;
}

// The nearest codeword has the largest x·e − ‖e‖²/2, with both taken from a centre.
__global__ void __launch_bounds__(32 * kWarps, 1)
    ncp_assign_tf32(const __grid_constant__ Assign a, const __grid_constant__ Input<3> pooled) {
  __shared__ __align__(16) float centre[kSide];
  __shared__ __align__(16) float bias[kSide];
  Operand& codebook = Operand::staged(a, true);
  if (threadIdx.x < kSide) centre[threadIdx.x] = centre_of(codebook, a.codewords, threadIdx.x);
  __syncthreads();
  if (threadIdx.x < kSide) {
    float squares = 0;
    for (int channel = 0; channel < a.channels; ++channel) {
      const float e = codebook.at(threadIdx.x, channel) -= centre[channel];
      squares += e * e;
    }
    bias[threadIdx.x] = threadIdx.x < a.codewords ? -squares / 2 : -INFINITY;
  }
  __syncthreads();
  const Own share = share_of(kSide);
  for_each_tile(a, [&](const Tile& tile) {
    Rows x = tile.load(pooled, a.channels);
#pragma unroll
    for (Row& row : x.of)
      row = row - tabulate<kCount>([&](int i) { return centre[share.column(i)]; });
    const Rows products = codebook.after(x);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Row scores =
          products.of[r] + tabulate<kCount>([&](int i) { return bias[share.column(i)]; });
      const float top = largest_over_lanes<4>(largest(scores));
      int nearest = a.codewords - 1;
#pragma unroll
      for (int i = kCount - 1; i >= 0; --i)
        nearest = scores.x[i] == top ? share.column(i) : nearest;
      for (int step = 1; step < 4; step *= 2)
        nearest = min(nearest, __shfl_xor_sync(kWholeWarp, nearest, step));
      if (lane() % 4 == 0 && tile.has(r))
        a.index.data[tile.row(r) * a.index.stride[0] + tile.segment * a.index.stride[1]] =
            min(nearest, a.codewords - 1);
    }
  });
}

__global__ void __launch_bounds__(32 * kWarps, 1)
    ncp_mixture_tf32(const __grid_constant__ MixtureInputs a,
                     const __grid_constant__ Output<3> predicted) {
  const Operand& codebook = Operand::staged(a, false);
  for_each_tile(a, [&](const Tile& tile) {
    Rows weights = tile.load(a.logits, a.codewords);
    if (!a.raw)
      weights = {softmax<4>(weights.of[0], a.codewords), softmax<4>(weights.of[1], a.codewords)};
    tile.store(predicted, a.channels, codebook.after(weights));
  });
}

__global__ void __launch_bounds__(32 * kWarps, 1)
    ncp_logit_gradients_tf32(const __grid_constant__ MixtureBackward a,
                             const __grid_constant__ Input<3> d_predicted) {
  const Operand& codebook = Operand::staged(a, true);
  for_each_tile(a, [&](const Tile& tile) {
    Rows d = codebook.after(tile.load(d_predicted, a.channels));
    if (!a.raw) {
      const Rows logits = tile.load(a.logits, a.codewords);
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const Row weights = softmax<4>(logits.of[r], a.codewords);
        d.of[r] = weights * (d.of[r] - sum_over_lanes<4>(dot(weights, d.of[r])));
      }
    }
    tile.store(a.d_logits, a.codewords, d);
  });
}

constexpr int kStaged = 32;  // Concepts.
constexpr int kGradientWarps = 8;

// Each warp has 32 codewords by 64 channels of the block's part.
__global__ void __launch_bounds__(32 * kGradientWarps, 1)
    ncp_codebook_gradient_tf32(const __grid_constant__ MixtureInputs a,
                               const __grid_constant__ Input<3> d_predicted, Parts parts) {
  constexpr int kEach = kStaged / kGradientWarps;
  // With this padding the four terms of an operand are on other banks.
  __shared__ __align__(16) float weights[kStaged][kSide + 8];
  __shared__ __align__(16) float upstream[kStaged][kSide + 8];
  const int segment = blockIdx.x % a.segments;
  const int part = blockIdx.x / a.segments;
  const int warp = threadIdx.x / 32;
  Run<4> next[kEach][2];
  const auto fetch = [&](int64_t first) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int64_t row = first + warp * kEach + i;
      const auto load = [&](const Input<3>& x, int width) {
        const auto share = share_of<4, 32>(width, row < a.concepts);
        return share.widen(share.fetch(row_of(x, row, segment)));
      };
      next[i][0] = load(a.logits, a.codewords);
      next[i][1] = load(d_predicted, a.channels);
    }
  };
  const int codeword = warp / 2 * 32 + lane() / 4;
  const int channel = warp % 2 * 64;
  Run<4> sums[2][8] = {};
  fetch(part * kStaged);
#pragma unroll 1
  for (int64_t first = part * kStaged; first < a.concepts; first += parts.count * kStaged) {
    if (!a.raw) {
#pragma unroll
      for (auto& row : next) row[0] = softmax<32>(row[0], a.codewords);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      WideAccess<float>::store({weights[warp * kEach + i], {}, 4 * lane()}, next[i][0]);
      WideAccess<float>::store({upstream[warp * kEach + i], {}, 4 * lane()}, next[i][1]);
    }
    __syncthreads();
    fetch(first + parts.count * kStaged);
#pragma unroll
    for (int k = 0; k < kStaged; k += 16) {
      const auto term = [&](int step, int half) { return k + 8 * step + 4 * half + lane() % 4; };
      Split<4> left[2][2];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        left[i / 2][i % 2] = Split<4>(tabulate<4>(
            [&](int q) { return weights[term(i % 2, q / 2)][codeword + i / 2 * 16 + q % 2 * 8]; }));
      }
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        Run<4> products[2] = {};
#pragma unroll
        for (int step = 0; step < 2; ++step) {
          const Split<2> right(tabulate<2>(
              [&](int half) { return upstream[term(step, half)][channel + 8 * j + lane() / 4]; }));
          for (int i = 0; i < 2; ++i) multiply_add(left[i][step], right, products[i]);
        }
        for (int i = 0; i < 2; ++i) sums[i][j] = sums[i][j] + products[i];
      }
    }
  }
  float* const own = parts[part] + int64_t{segment} * a.codewords * a.channels;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const int row = codeword + 8 * i;
      const int column = channel + 8 * j + lane() % 4 * 2;
      const float* const pair = sums[i / 2][j].x + i % 2 * 2;
      if (row < a.codewords && column < a.channels)
        *reinterpret_cast<float2*>(own + row * a.channels + column) = {pair[0], pair[1]};
    }
  }
}

Grid tiles(const Segmented& a) {
  return {parts_for(a, 16 * kWarps) * a.segments, 32 * kWarps, sizeof(Operand)};
}

}  // namespace

void assign(const Assign& a, Queue& queue) {
  start(queue, ncp_assign_tf32, tiles(a), a, by_segments(a, a.pooled));
}

void mix(const Mixture& a, Queue& queue) {
  start(queue, ncp_mixture_tf32, tiles(a), a, by_segments(a, a.predicted));
}

Parts mix_backward(const MixtureBackward& a, Queue& queue) {
  const Input<3> d_predicted = by_segments(a, a.d_predicted);
  const Parts parts = take_codebooks(a, parts_for(a, kStaged), queue);
  start(queue, ncp_logit_gradients_tf32, tiles(a), a, d_predicted);
  start(queue, ncp_codebook_gradient_tf32, {parts.count * a.segments, 32 * kGradientWarps}, a,
        d_predicted, parts);
  return parts;
}

}  // namespace assay::gpu::ncp::tf32
