// Chains each sequence's links: B_next ← M_next B + B_next, which makes every B a state.
//
// A block takes 16 columns of one head, and each warp 16 rows of them. The state is carried through
// these products, so they keep fp32's precision: each operand is a sum of two tf32 numbers.
#include "assay/gpu/delta/kernels.h"
#include "assay/gpu/hopper/fragment.cuh"
#include "assay/gpu/hopper/launch.cuh"

namespace assay::gpu::hopper {
namespace {

constexpr int kColumns = 16;

struct Split {
  __device__ Split(float x) {
    high = __float_as_uint(x) & 0xffffe000;
    low = __float_as_uint(x - __uint_as_float(high));
  }

  uint32_t high;
  uint32_t low;
};

__device__ void multiply_add_tf32(float2& top, float2& bottom, uint4 a, uint2 b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, "
      "%9}, "
      "{%0, %1, %2, %3};"
      : "+f"(top.x), "+f"(top.y), "+f"(bottom.x), "+f"(bottom.y)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

// Eight terms of the sums for eight columns. A lane brings two terms of its two rows, and of its
// column.
__device__ void add_terms(Accumulator& large, Accumulator& small, int half, const Split (&a)[4],
                          const Split (&b)[2]) {
  const uint4 a_high{a[0].high, a[1].high, a[2].high, a[3].high};
  const uint2 b_high{b[0].high, b[1].high};
  multiply_add_tf32(large.quarter[2 * half], large.quarter[2 * half + 1], a_high, b_high);
  multiply_add_tf32(small.quarter[2 * half], small.quarter[2 * half + 1], a_high,
                    {b[0].low, b[1].low});
  multiply_add_tf32(small.quarter[2 * half], small.quarter[2 * half + 1],
                    {a[0].low, a[1].low, a[2].low, a[3].low}, b_high);
}

template <int KeyDim>
class Chain {
 public:
  __device__ Chain(const DeltaPrefill& arguments, const Schedule& schedule, int head,
                   int first_column)
      : a_(arguments), schedule_(schedule), head_(head), first_column_(first_column) {}

  // Links [first, end) are one sequence's.
  __device__ void run(int first, int end) {
    // Transposed, and padded so that a warp's loads miss each other's banks.
    __shared__ __align__(16) float state[kColumns][KeyDim + 16];
    Rows ahead[kStepsAhead];
#pragma unroll
    for (int step = 0; step < kStepsAhead; ++step) ahead[step] = load_rows(first + 1, step);
    Accumulator carried = load_offset(first);

    for (int link = first + 1; link < end; ++link) {
      const Accumulator offset = load_offset(link);
      __syncthreads();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        state[fragment_column(i)][row(i)] = carried.quarter[i].x;
        state[fragment_column(i) + 1][row(i)] = carried.quarter[i].y;
      }
      __syncthreads();
      Accumulator large{};
      Accumulator small{};
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const Rows m = ahead[step % kStepsAhead];
        const int later = step + kStepsAhead;
        ahead[step % kStepsAhead] = load_rows(min(link + later / kSteps, end - 1), later % kSteps);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const float4 s =
              reinterpret_cast<const float4*>(state[8 * half + lane_index() / 4])[quad(step)];
          add_terms(large, small, half, {m.top.x, m.bottom.x, m.top.y, m.bottom.y}, {s.x, s.y});
          add_terms(large, small, half, {m.top.z, m.bottom.z, m.top.w, m.bottom.w}, {s.z, s.w});
        }
      }
      carried = offset + (large + small);
#pragma unroll
      for (int i = 0; i < 4; ++i) offset_pair(link, i) = carried.quarter[i];
    }
  }

 private:
  static constexpr int kSteps = KeyDim / 16;
  // The loads of M run so far ahead of its use, into the next link.
  static constexpr int kStepsAhead = KeyDim == 128 ? 8 : 4;

  // A sum may take its terms in any order, so a lane takes four adjacent ones from each step.
  struct Rows {
    float4 top;
    float4 bottom;
  };

  __device__ static int row(int quarter) { return threadIdx.x / 32 * 16 + fragment_row(quarter); }
  __device__ static int quad(int step) { return 4 * step + lane_index() % 4; }
  __device__ int64_t row_of(int link, int quarter) const {
    return (int64_t{link} * a_.value_heads + head_) * KeyDim + row(quarter);
  }

  __device__ Rows load_rows(int link, int step) const {
    const auto* top =
        reinterpret_cast<const float4*>(schedule_.matrices + row_of(link, 0) * KeyDim);
    return {top[quad(step)], top[2 * KeyDim + quad(step)]};
  }

  __device__ float2& offset_pair(int link, int quarter) const {
    return *reinterpret_cast<float2*>(schedule_.offsets + row_of(link, quarter) * a_.value_dim +
                                      first_column_ + fragment_column(quarter));
  }

  __device__ Accumulator load_offset(int link) const {
    return {
        {offset_pair(link, 0), offset_pair(link, 1), offset_pair(link, 2), offset_pair(link, 3)}};
  }

  const DeltaPrefill& a_;
  const Schedule& schedule_;
  int head_;
  int first_column_;
};

template <int KeyDim>
__global__ void __launch_bounds__(2 * KeyDim)
    delta_prefill_chain(const __grid_constant__ DeltaPrefill a,
                        const __grid_constant__ Schedule schedule) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  const int slabs = a.value_dim / kColumns;
  Chain<KeyDim> chain(a, schedule, blockIdx.x / slabs, blockIdx.x % slabs * kColumns);
  const int links = schedule.counts->links;
  for (int first = 0; first < links;) {
    const int end = first + schedule.links[first].links_in_sequence;
    if (end - first > 1) chain.run(first, end);
    first = end;
  }
}

}  // namespace

cudaError_t launch_chain(const DeltaPrefill& a, const Schedule& schedule, cudaStream_t stream) {
  const auto kernel = a.key_dim == 64    ? delta_prefill_chain<64>
                      : a.key_dim == 128 ? delta_prefill_chain<128>
                                         : delta_prefill_chain<256>;
  return launch_overlapped(
      kernel, {a.value_heads * (a.value_dim / kColumns), 2 * a.key_dim, 0, stream, true}, a,
      schedule);
}

}  // namespace assay::gpu::hopper
