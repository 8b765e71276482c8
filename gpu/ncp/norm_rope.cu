// A block takes a token. A thread holds both channels of eight pairs of one head, so that the
// rotation needs no exchange.
#include <bit>

#include "assay/gpu/ncp/block.h"
#include "assay/gpu/rowwise/documents.cuh"
#include "assay/gpu/rowwise/moments.cuh"
#include "assay/gpu/rowwise/ring.cuh"
#include "assay/gpu/rowwise/totals.h"

namespace assay::gpu::ncp {
namespace {

constexpr int kPairs = kShare / 2;
constexpr int kMostAngles = 32 * kPairs;
constexpr int kDepth = 8;  // In halves of rows.

struct Shape {
  explicit Shape(const NormRopeInputs& a)
      : half(a.head_width / 2),
        head_threads(static_cast<int>(std::bit_ceil<unsigned>(parts_of(half, kPairs)))),
        over_width(1 / static_cast<float>(int64_t{a.head_width} * (a.per_head ? 1 : a.heads))),
        log_step(-std::log2(a.base) / half) {}

  bool fits(const NormRopeInputs& a, Queue& queue) const {
    queue.require(a.heads > 0 && half > 0 && a.head_width % 2 == 0,
                  "there must be a head, of an even number of channels");
    return queue.require(
        head_threads <= 32 && int64_t{a.heads} * head_threads <= kRowThreads,
        "rounded up to a power of two, a head may have 512 channels, and all 8192");
  }
  Grid grid(const NormRopeInputs& a) const {
    return whole_rows(a.tokens, a.heads * head_threads * kShare);
  }

  __device__ int angles() const { return kPairs * head_threads; }

  int half;
  int head_threads;
  float over_width;
  double log_step;  // Of the frequency, from one pair to the next.
};

// The first eight values are of the head's first half, and the rest their partners.
template <class Access>
class HeadShare {
 public:
  using Half = Share<Access, kPairs>;
  struct Raw {
    typename Half::Raw first;
    typename Half::Raw second;
  };

  __device__ HeadShare(Access access, const NormRopeInputs& a, const Shape& shape)
      : access_(access),
        a_(a),
        shape_(shape),
        head_(threadIdx.x / shape.head_threads),
        half_(access, head_ < a.heads ? shape.half : 0, place(), shape.head_threads) {}

  __device__ Raw fetch(const Input<3>& tensor, int token) const {
    const auto row = half_.row(half_.row(tensor, token), head_);
    return {half_.fetch(row), half_.fetch(second_half(row))};
  }
  __device__ void start_copy(int slot, const Input<3>& tensor, int token, bool is_second) const {
    const auto row = half_.row(half_.row(tensor, token), head_);
    Slots<Access, kPairs>::start_copy(slot, half_, is_second ? second_half(row) : row);
  }
  __device__ static Values widen(const Raw& raw) {
    return joined(Half::widen(raw.first), Half::widen(raw.second));
  }
  __device__ Values weights() const {
    const auto row = half_.row(a_.weight, head_);
    return joined(half_.weights(row), half_.weights(second_half(row)));
  }
  __device__ void store(const Output<3>& tensor, int token, const Values& values) const {
    const auto row = half_.row(half_.row(tensor, token), head_);
    half_.store(row, part(values, 0));
    half_.store(second_half(row), part(values, 1));
  }
  __device__ void store_part(float* heads, const Values& values) const {
    half_.store_part(heads + head_ * a_.head_width, part(values, 0));
    half_.store_part(heads + head_ * a_.head_width + shape_.half, part(values, 1));
  }

  // Over what is normalised together.
  template <int Count>
  __device__ Run<Count> total(BlockSum<>& block_sum, Run<Count> terms) const {
    if (!a_.per_head) return block_sum(terms);
    for (int step = 1; step < shape_.head_threads; step *= 2)
      terms = terms +
              tabulate<Count>([&](int i) { return __shfl_xor_sync(kWholeWarp, terms.x[i], step); });
    return terms;
  }

  // The block works out the cosines and sines once for all heads, for `count` of its tokens from
  // `first` on. It counts whole turns in fp64, since an angle in fp32 would be off by 1e-3 at
  // position 8192. It ends with a barrier.
  __device__ void find_angles(unsigned first, int count, float2* angles) const {
    for (int slot = threadIdx.x; slot < count * shape_.angles(); slot += blockDim.x) {
      const int pair = Half(access_, 0, slot % shape_.head_threads, shape_.head_threads)
                           .column(slot / shape_.head_threads % kPairs);
      const int token = min(first + slot / shape_.angles() * gridDim.x, a_.tokens - 1U);
      const int position = token - document_of(a_.documents, token, a_.tokens).begin;
      const double half_turns = position * exp2(pair * shape_.log_step) * 0.318309886183790672;
      const double within = half_turns - 2 * rint(half_turns / 2);
      sincospif(static_cast<float>(within), &angles[slot].y, &angles[slot].x);
    }
    __syncthreads();
  }

  // `direction` is 1 or −1.
  __device__ Values rotated(const Values& x, const float2* angles, float direction) const {
    Values result;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const auto [cosine, sine] = angles[i * shape_.head_threads + place()];
      result.x[i] = x.x[i] * cosine - x.x[i + kPairs] * (direction * sine);
      result.x[i + kPairs] = x.x[i] * (direction * sine) + x.x[i + kPairs] * cosine;
    }
    return result;
  }

 private:
  __device__ int place() const { return threadIdx.x & (shape_.head_threads - 1); }

  template <class Void>
  __device__ Strided<Void, 1> second_half(const Strided<Void, 1>& row) const {
    return from_column(row, shape_.half, access_.size());
  }
  __device__ static Values joined(const Run<kPairs>& first, const Run<kPairs>& second) {
    return tabulate<kShare>([&](int i) { return (i < kPairs ? first : second).x[i % kPairs]; });
  }
  __device__ static Run<kPairs> part(const Values& values, int which) {
    return tabulate<kPairs>([&](int i) { return values.x[which * kPairs + i]; });
  }

  Access access_;
  const NormRopeInputs& a_;
  const Shape& shape_;
  int head_;
  Half half_;
};

template <class Access>
__global__ void __launch_bounds__(kRowThreads)
    ncp_norm_rope(Access access, const __grid_constant__ NormRope a,
                  const __grid_constant__ Shape shape) {
  __shared__ float2 angles[kMostAngles];
  const HeadShare<Access> share(access, a, shape);
  BlockSum block_sum;
  const auto raw = share.fetch(a.x, blockIdx.x);
  share.find_angles(blockIdx.x, 1, angles);
  const Values x = share.widen(raw);
  const float squares = share.total(block_sum, Run<1>{dot(x, x)}).x[0];
  const Values normed = x * rms_moments(squares, 0, shape.over_width).factor * share.weights();
  share.store(a.out, blockIdx.x, share.rotated(normed, angles, 1));
}

template <class Access>
__global__ void __launch_bounds__(kRowThreads)
    ncp_norm_rope_backward(Access access, const __grid_constant__ NormRopeBackward a,
                           const __grid_constant__ Shape shape, Parts weight_parts) {
  __shared__ float2 angles[kMostAngles];
  const HeadShare<Access> share(access, a, shape);
  auto halves = ring_of<Slots<Access, kPairs>, depth_for<Access>(kDepth)>(
      [&, token = blockIdx.x, i = 0](int slot) mutable {
        if (token < a.tokens) share.start_copy(slot, i < 2 ? a.x : a.d_out, token, i % 2 == 1);
        i = (i + 1) % 4;
        if (i == 0) token += gridDim.x;
      });
  BlockSum block_sum;
  const Values weight = share.weights();
  const int at_once = kMostAngles / shape.angles();
  Values d_weight{};
#pragma unroll 1
  for (unsigned token = blockIdx.x, turn = 0; token < a.tokens; token += gridDim.x) {
    if (turn == 0) {
      __syncthreads();
      share.find_angles(token, at_once, angles);
    }
    const Values x = share.widen({halves.next(), halves.next()});
    const Values d_normed = share.rotated(share.widen({halves.next(), halves.next()}),
                                          angles + turn * shape.angles(), -1);
    const Values g = d_normed * weight;
    const Run<2> sums = share.total(block_sum, Run<2>{dot(x, x), dot(g, x)});
    const Moments moments = rms_moments(sums.x[0], sums.x[1], shape.over_width);
    share.store(a.d_x, token, moments.backward(x, g));
    d_weight = d_weight + x * moments.factor * d_normed;
    turn = (turn + 1) & (at_once - 1);
  }
  share.store_part(weight_parts[blockIdx.x], d_weight);
}

}  // namespace

void enqueue(const NormRope& a, Queue& queue) {
  const Shape shape(a);
  if (!shape.fits(a, queue)) return;
  const auto run = [&]<class Access>(Access access) {
    start(queue, ncp_norm_rope<Access>, shape.grid(a), access, a, shape);
  };
  with_access(a.type, shape.half, run, a.x, a.weight, a.out);
}

void enqueue(const NormRopeBackward& a, Queue& queue) {
  const Shape shape(a);
  if (!shape.fits(a, queue)) return;
  const auto run = [&]<class Access>(Access access) {
    Grid grid = shape.grid(a);
    grid.shared_bytes = Slots<Access, kPairs>::bytes(depth_for<Access>(kDepth), grid.threads);
    grid = resident(ncp_norm_rope_backward<Access>, grid);
    const Parts weight_parts = take_parts(queue, grid.blocks, a.head_width, a.heads);
    start(queue, ncp_norm_rope_backward<Access>, grid, access, a, shape, weight_parts);
    add_parts(queue, a.type, {{weight_parts, a.d_weight}});
  };
  with_access(a.type, shape.half, run, a.x, a.weight, a.d_out, a.d_x);
}

}  // namespace assay::gpu::ncp
