// Chains each sequence's links: B_next ← M_next B + B_next, which makes every B a state. For the
// backward pass, other blocks go the other way with Mᵀ, and make every C a state's gradient.
//
// A block takes 8 or 16 columns of one head, and each warp 16 rows of them. The state is carried
// through these products, so they keep fp32's precision: each operand is a sum of two tf32 numbers.
#include "assay/gpu/delta/kernels.h"
#include "assay/gpu/hopper/fragment.cuh"
#include "assay/gpu/hopper/launch.cuh"

namespace assay::gpu::hopper {
namespace {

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

// High times high, and the two mixed products. Apart, they do not wait for each other.
struct Products {
  // Eight terms of the sums for eight columns. A lane brings two terms of its two rows, and of its
  // column.
  __device__ void add(int half, const Split (&a)[4], const Split (&b)[2]) {
    const uint4 a_high{a[0].high, a[1].high, a[2].high, a[3].high};
    const uint2 b_high{b[0].high, b[1].high};
    const auto add_to = [&](Accumulator& sums, uint4 left, uint2 right) {
      multiply_add_tf32(sums.quarter[2 * half], sums.quarter[2 * half + 1], left, right);
    };
    add_to(parts[0], a_high, b_high);
    add_to(parts[1], a_high, {b[0].low, b[1].low});
    add_to(parts[2], {a[0].low, a[1].low, a[2].low, a[3].low}, b_high);
  }
  __device__ Accumulator total() const { return parts[0] + (parts[1] + parts[2]); }

  Accumulator parts[3] = {};
};

template <int KeyDim, int Columns>
struct ChainMemory {
  // Transposed, and padded so that a warp's loads miss each other's banks.
  alignas(16) float state[Columns][KeyDim + 16];
  bool has_matrix[kMostLinks];
};

template <int KeyDim, int Columns, bool IsAdjoint>
class Chain {
 public:
  __device__ Chain(const DeltaInputs& arguments, const Schedule& schedule,
                   ChainMemory<KeyDim, Columns>& shared, int head, int first_column)
      : a_(arguments),
        schedule_(schedule),
        shared_(shared),
        links_(schedule.counts->links),
        head_(head),
        first_column_(first_column) {}

  __device__ void run() {
    for (int link = threadIdx.x; link < links_; link += blockDim.x)
      shared_.has_matrix[link] = schedule_.has_matrix[link * a_.value_heads + head_];
    __syncthreads();
    int link = next_with_matrix(IsAdjoint ? links_ : -1);
    if (link == kNoLink) return;
    Batch ahead = load_batch(link, 0);
    Accumulator carried;
    for (int reached = kNoLink; link != kNoLink;) {
      // The link's M belongs to the piece before it.
      const int from = IsAdjoint ? link : link - 1;
      const int to = IsAdjoint ? link - 1 : link;
      const int next = next_with_matrix(link);
      if (from != reached) carried = load_state(from);
      share(carried);
      Products products;
#pragma unroll
      for (int batch = 0; batch < kBatches; ++batch) {
        const Batch now = ahead;
        ahead = load_batch(batch + 1 < kBatches || next == kNoLink ? link : next,
                           (batch + 1) % kBatches);
        if (batch == 0) carried = load_state(to);
        multiply(now, batch, products);
      }
      carried = carried + products.total();
#pragma unroll
      for (int i = 0; i < kQuarters; ++i) state_pair(to, i) = carried.quarter[i];
      reached = to;
      link = next;
    }
  }

 private:
  static constexpr int kQuarters = Columns / 4;
  // Of 16 terms each. The next batch is loaded all at once, since a wait for one load is also a
  // wait for those that were issued after it.
  static constexpr int kBatchSteps = KeyDim == 128 ? 8 : 4;
  static constexpr int kBatches = KeyDim / 16 / kBatchSteps;

  // A sum may take its terms in any order, so a lane takes four adjacent ones from each step.
  struct Batch {
    float4 top[kBatchSteps];
    float4 bottom[kBatchSteps];
  };

  // Not lane_index(): there are registers to spare for addresses.
  __device__ static int lane() { return threadIdx.x % 32; }
  __device__ static int column(int quarter) { return lane() % 4 * 2 + quarter / 2 * 8; }
  // Rows may go in any order too. A lane's two are adjacent, so that Mᵀ loads in pairs.
  __device__ static int row(int quarter) {
    return threadIdx.x / 32 * 16 + lane() / 4 * 2 + quarter % 2;
  }
  __device__ static int first_term(int batch, int step) {
    return 16 * (batch * kBatchSteps + step) + lane() % 4 * 4;
  }
  __device__ int64_t first_row_of(int link) const {
    return (int64_t{link} * a_.value_heads + head_) * KeyDim;
  }

  __device__ int next_with_matrix(int link) const {
    constexpr int kStep = IsAdjoint ? -1 : 1;
    for (link += kStep; link >= 0 && link < links_; link += kStep) {
      if (shared_.has_matrix[link]) return link;
    }
    return kNoLink;
  }

  __device__ Batch load_batch(int link, int batch) const {
    const float* const matrix = schedule_.matrices + first_row_of(link) * KeyDim;
    Batch m;
#pragma unroll
    for (int step = 0; step < kBatchSteps; ++step) {
      const int term = first_term(batch, step);
      if constexpr (IsAdjoint) {
        const auto* pairs = reinterpret_cast<const float2*>(matrix + term * KeyDim + row(0));
        const float2 of[4] = {pairs[0], pairs[KeyDim / 2], pairs[KeyDim], pairs[3 * KeyDim / 2]};
        m.top[step] = {of[0].x, of[1].x, of[2].x, of[3].x};
        m.bottom[step] = {of[0].y, of[1].y, of[2].y, of[3].y};
      } else {
        m.top[step] = *reinterpret_cast<const float4*>(matrix + row(0) * KeyDim + term);
        m.bottom[step] = *reinterpret_cast<const float4*>(matrix + row(1) * KeyDim + term);
      }
    }
    return m;
  }

  __device__ void share(const Accumulator& state) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kQuarters; i += 2) {
      const float2 top = state.quarter[i];
      const float2 bottom = state.quarter[i + 1];
      *reinterpret_cast<float2*>(&shared_.state[column(i)][row(0)]) = {top.x, bottom.x};
      *reinterpret_cast<float2*>(&shared_.state[column(i) + 1][row(0)]) = {top.y, bottom.y};
    }
    __syncthreads();
  }

  __device__ void multiply(const Batch& m, int batch, Products& products) const {
#pragma unroll
    for (int step = 0; step < kBatchSteps; ++step) {
      const float4 top = m.top[step];
      const float4 bottom = m.bottom[step];
#pragma unroll
      for (int half = 0; half < Columns / 8; ++half) {
        const float4 s = *reinterpret_cast<const float4*>(
            &shared_.state[8 * half + lane() / 4][first_term(batch, step)]);
        products.add(half, {top.x, bottom.x, top.y, bottom.y}, {s.x, s.y});
        products.add(half, {top.z, bottom.z, top.w, bottom.w}, {s.z, s.w});
      }
    }
  }

  __device__ float2& state_pair(int link, int quarter) const {
    float* const states = IsAdjoint ? schedule_.d_states : schedule_.states;
    return *reinterpret_cast<float2*>(states + (first_row_of(link) + row(quarter)) * a_.value_dim +
                                      first_column_ + column(quarter));
  }

  __device__ Accumulator load_state(int link) const {
    Accumulator state{};
#pragma unroll
    for (int i = 0; i < kQuarters; ++i) state.quarter[i] = state_pair(link, i);
    return state;
  }

  const DeltaInputs& a_;
  const Schedule& schedule_;
  ChainMemory<KeyDim, Columns>& shared_;
  int links_;
  int head_;
  int first_column_;
};

// Blocks go by direction, then head, then columns.
template <int KeyDim, int Columns>
__global__ void __launch_bounds__(2 * KeyDim, 1)
    delta_chain(const __grid_constant__ DeltaInputs a, const __grid_constant__ Schedule schedule) {
  __shared__ ChainMemory<KeyDim, Columns> shared;
  let_next_kernel_start();
  const int slabs = a.value_dim / Columns;
  const int head = blockIdx.x / slabs % a.value_heads;
  const int first_column = blockIdx.x % slabs * Columns;
  wait_for_previous_kernel();
  if (blockIdx.x < a.value_heads * slabs) {
    Chain<KeyDim, Columns, false>(a, schedule, shared, head, first_column).run();
  } else {
    Chain<KeyDim, Columns, true>(a, schedule, shared, head, first_column).run();
  }
}

template <int Columns>
cudaError_t launch_in_slabs(int slabs, const DeltaInputs& a, const Schedule& schedule,
                            cudaStream_t stream) {
  const auto kernel = a.key_dim == 64    ? delta_chain<64, Columns>
                      : a.key_dim == 128 ? delta_chain<128, Columns>
                                         : delta_chain<256, Columns>;
  return launch_overlapped(kernel, {slabs, 2 * a.key_dim, 0, stream, true}, a, schedule);
}

}  // namespace

cudaError_t launch_chain(const DeltaInputs& a, const Schedule& schedule, cudaStream_t stream) {
  const Capacity& capacity = schedule.capacity;
  if (capacity.links < 2) return cudaSuccess;
  // Each block reads the whole of every M, so narrow ones pay only while they fill the card.
  const int columns = capacity.sweeps * a.value_heads * a.value_dim;
  return columns / 8 <= capacity.multiprocessors
             ? launch_in_slabs<8>(columns / 8, a, schedule, stream)
             : launch_in_slabs<16>(columns / 16, a, schedule, stream);
}

}  // namespace assay::gpu::hopper
