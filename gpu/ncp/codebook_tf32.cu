// Products of fp32 rows with the codebook, with nearly the precision of fp32.
#include "assay/gpu/ncp/tf32_rows.cuh"

namespace assay::gpu::ncp::tf32 {
namespace {

constexpr int kGroups = 2;
constexpr int kThreads = kGroups * kGroupThreads;
constexpr int kTiles = kSide / kTileTerms;
constexpr int kDepth = 3;

// A warp takes 16 concepts of one segment. Four lanes share two of them.
constexpr int kLanes = 4;
constexpr int kCount = kSide / kLanes;
using Places = Slots<Access, kCount>;
using Row = Run<kCount>;
struct Rows {
  Row of[2];
};

// The block's codebook or its transpose. The terms and the columns are both permuted so that a
// lane's operands and results are adjacent in their rows.
class Operand {
 public:
  // By the whole block, as is split(). Between the two, at() gives the numbers unsplit.
  __device__ void load(const Segmented& a, int segment, bool terms_are_channels) {
    const Input<2> codewords = slice(a.codebook, segment, Access::size());
#pragma unroll 4
    for (int n = threadIdx.x / 32; n < kSide; n += kThreads / 32) {
      const Run<4> e = share_of<32>(a.channels, n < a.codewords).load(codewords, n);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int channel = 4 * lane() + i;
        (terms_are_channels ? at(n, channel) : at(channel, n)) = e.x[i];
      }
    }
    __syncthreads();
  }

  __device__ float& at(int column, int term) {
    return element(high_[term / kTileTerms],
                   column / 16 * 16 + column / 2 % 2 * 8 + column / 4 % 4 * 2 + column % 2,
                   term % kTileTerms / 16 * 16 + term % 4 * 4 + term / 4 % 4);
  }

  __device__ void split() {
    for (int i = 4 * threadIdx.x; i < kSide * kSide; i += 4 * kThreads) {
      const Split<4> parts(WideAccess<float>::load<4>({high_, {}, i}));
      WideAccess<float>::store({high_, {}, i}, parts.high);
      WideAccess<float>::store({low_, {}, i}, parts.low);
    }
    fence_async_proxy();
    __syncthreads();
    if (group_index() == 1) pass_turn(1);
  }

  // By a whole group. Left to themselves, the two would want the tensor cores at the same time.
  __device__ Rows after(const Rows& x) const {
    SplitFragments<kTiles * kTileSteps> left(
        [&](int step, int q) { return x.of[q % 2].x[2 * step + q / 2]; });
    RowAccumulator sums;
    wait_for_turn(group_index());
    left.start_products(sums, high_, low_);
    left.wait(sums);
    pass_turn(group_index());
    const auto row = [&](int r) {
      return tabulate<kCount>([&](int i) {
        const float2 pair = sums[i / 4].quarter[i / 2 % 2 * 2 + r];
        return i % 2 == 0 ? pair.x : pair.y;
      });
    };
    return {row(0), row(1)};
  }

 private:
  TermTile high_[kTiles];
  TermTile low_[kTiles];
};

struct Memory {
  Places::Raw slots[kDepth][kThreads];
  Operand codebook;
  float centre[kSide];
  float bias[kSide];
};

// A group's tiles of concepts. A lane has two concepts of each.
struct Tiles : Turns {
  __device__ explicit Tiles(const Segmented& a)
      : Turns(a, kGroupRows, kGroups, group_index()), concepts(a.concepts) {}

  __device__ int64_t own_row(int turn, int r) const {
    return row(turn) + 16 * warp_in_group() + fragment_row(r);
  }
  __device__ bool has(int turn, int r) const { return own_row(turn, r) < concepts; }

  __device__ void start_copy(int slot, const Input<3>& x, int width, int turn, int r) const {
    Places::start_copy(slot, share_of<kLanes>(width, has(turn, r)),
                       row_of(x, own_row(turn, r), segment));
  }
  __device__ auto rows_of(const Input<3>& x, int width) const {
    return ring_of<Places, kDepth>([this, &x, width, i = 0](int slot) mutable {
      start_copy(slot, x, width, i / 2, i % 2);
      ++i;
    });
  }
  __device__ void store(const Output<3>& x, int width, int turn, int r, const Row& values) const {
    share_of<kLanes>(width, has(turn, r)).store(row_of(x, own_row(turn, r), segment), values);
  }

  int concepts;
};

// The channel's mean, rounded to about half its spread. Whole numbers less this stay exact, and so
// do their ties.
__device__ float centre_of(Operand& codebook, int codewords, int channel) {
  const float first = codebook.at(0, channel);
  float mean = 0;
#pragma unroll 16
  for (int n = 0; n < codewords; ++n) mean += codebook.at(n, channel) - first;
  mean = first + mean / static_cast<float>(codewords);
  float spread = 0;
#pragma unroll 16
  for (int n = 0; n < codewords; ++n) spread += fabsf(codebook.at(n, channel) - mean);
  const float grid =
      __uint_as_float(__float_as_uint(spread / static_cast<float>(codewords)) & 0x7f800000);
  const float centre = grid > 0 ? rintf(mean / grid) * grid : mean;
  return isfinite(centre) ? centre : 0;
}

__device__ void centre_codebook(Memory& memory, const Segmented& a) {
  if (threadIdx.x < kSide)
    memory.centre[threadIdx.x] = centre_of(memory.codebook, a.codewords, threadIdx.x);
  __syncthreads();
  if (threadIdx.x < kSide) {
    float squares = 0;
#pragma unroll 16
    for (int channel = 0; channel < a.channels; ++channel) {
      const float e = memory.codebook.at(threadIdx.x, channel) -= memory.centre[channel];
      squares += e * e;
    }
    memory.bias[threadIdx.x] = threadIdx.x < a.codewords ? -squares / 2 : -INFINITY;
  }
  __syncthreads();
}

// The nearest codeword has the largest x·e − ‖e‖²/2, with both taken from a centre.
__global__ void __launch_bounds__(kThreads, 1)
    ncp_assign_tf32(const __grid_constant__ Assign a, const __grid_constant__ Input<3> pooled) {
  Memory& memory = block_memory<Memory>();
  const Tiles tiles(a);
  auto points = tiles.rows_of(pooled, a.channels);
  memory.codebook.load(a, tiles.segment, true);
  centre_codebook(memory, a);
  memory.codebook.split();
  const auto share = share_of<kLanes>(kSide);
  const auto own = [&](const float* values) {
    return tabulate<kCount>([&](int i) { return values[share.column(i)]; });
  };
#pragma unroll 1
  for (int turn = 0; turn < tiles.count; ++turn) {
    const Rows products = memory.codebook.after(
        {points.next_values() - own(memory.centre), points.next_values() - own(memory.centre)});
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const Row scores = products.of[r] + own(memory.bias);
      const float top = largest_over_lanes<kLanes>(largest(scores));
      int nearest = a.codewords - 1;
#pragma unroll
      for (int i = kCount - 1; i >= 0; --i)
        nearest = scores.x[i] == top ? share.column(i) : nearest;
      for (int step = 1; step < kLanes; step *= 2)
        nearest = min(nearest, __shfl_xor_sync(kWholeWarp, nearest, step));
      if (lane() % kLanes == 0 && tiles.has(turn, r))
        a.index
            .data[tiles.own_row(turn, r) * a.index.stride[0] + tiles.segment * a.index.stride[1]] =
            min(nearest, a.codewords - 1);
    }
  }
}

__global__ void __launch_bounds__(kThreads, 1)
    ncp_mixture_tf32(const __grid_constant__ MixtureInputs a,
                     const __grid_constant__ Output<3> predicted) {
  Operand& codebook = block_memory<Memory>().codebook;
  const Tiles tiles(a);
  auto logits = tiles.rows_of(a.logits, a.codewords);
  codebook.load(a, tiles.segment, false);
  codebook.split();
#pragma unroll 1
  for (int turn = 0; turn < tiles.count; ++turn) {
    Rows weights{logits.next_values(), logits.next_values()};
    if (!a.raw)
      weights = {softmax(weights.of[0], a.codewords), softmax(weights.of[1], a.codewords)};
    const Rows mixed = codebook.after(weights);
#pragma unroll
    for (int r = 0; r < 2; ++r) tiles.store(predicted, a.channels, turn, r, mixed.of[r]);
  }
}

__global__ void __launch_bounds__(kThreads, 1)
    ncp_logit_gradients_tf32(const __grid_constant__ MixtureBackward a,
                             const __grid_constant__ Input<3> d_predicted) {
  Operand& codebook = block_memory<Memory>().codebook;
  const Tiles tiles(a);
  // Two rows of d_predicted, and then for a softmax two of logits.
  auto rows = ring_of<Places, kDepth>([&, i = 0](int slot) mutable {
    const bool is_logits = i % 4 >= 2;
    tiles.start_copy(slot, is_logits ? a.logits : d_predicted, is_logits ? a.codewords : a.channels,
                     i / 4, i % 2);
    i += a.raw && i % 2 == 1 ? 3 : 1;
  });
  codebook.load(a, tiles.segment, true);
  codebook.split();
#pragma unroll 1
  for (int turn = 0; turn < tiles.count; ++turn) {
    Rows d = codebook.after({rows.next_values(), rows.next_values()});
    if (!a.raw) {
      const Rows logits{rows.next_values(), rows.next_values()};
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const Row weights = softmax(logits.of[r], a.codewords);
        d.of[r] = weights * (d.of[r] - sum_over_lanes<kLanes>(dot(weights, d.of[r])));
      }
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) tiles.store(a.d_logits, a.codewords, turn, r, d.of[r]);
  }
}

Grid grid_for(const Segmented& a) {
  return {parts_for(a, kGroups * kGroupRows) * a.segments, kThreads, sizeof(Memory)};
}

}  // namespace

void assign(const Assign& a, Queue& queue) {
  start(queue, ncp_assign_tf32, grid_for(a), a, by_segments(a, a.pooled));
}

void mix(const Mixture& a, Queue& queue) {
  start(queue, ncp_mixture_tf32, grid_for(a), a, by_segments(a, a.predicted));
}

Parts mix_backward(const MixtureBackward& a, Queue& queue) {
  start(queue, ncp_logit_gradients_tf32, grid_for(a), a, by_segments(a, a.d_predicted));
  return codebook_gradient(a, queue);
}

}  // namespace assay::gpu::ncp::tf32
