// The recurrence on a pool of states. Each state is read once and written once.
//
// A warp takes a few columns of one head, and shares nothing with any other. A lane keeps four
// adjacent columns of some adjacent rows in registers, and reads those rows of k and q for itself.
#include <algorithm>

#include "assay/gpu/delta/decode.h"
#include "assay/gpu/hopper/tile.cuh"
#include "assay/gpu/runs.cuh"
#include "assay/gpu/stream/gates.cuh"
#include "assay/gpu/stream/requirements.h"

namespace assay::gpu {
namespace {

constexpr int kLaneColumns = 4;
constexpr int kLanesPerRow = 4;
constexpr int kWarpColumns = kLaneColumns * kLanesPerRow;
constexpr int kRowGroups = 32 / kLanesPerRow;
constexpr int kWarps = 2;

using Columns = Run<kLaneColumns>;

// What the host works out. A step of one sequence is short enough for divisions to show.
struct Plan {
  int64_t first_sequence;
  int64_t dense_tokens;           // Of each sequence, if there is no cu_seqlens.
  uint64_t group_reciprocal;      // 2³² / (HV / H), rounded up.
  int sequences_ahead;            // Whose state to ask L2 for. 0: none.
  Strided<const void, 4> source;  // Of the states.
};

template <class Inputs, class Pool, int PaddedKeyDim>
class WarpColumns {
 public:
  __device__ WarpColumns(const DeltaDecode& arguments, const Plan& plan, int head, int slab)
      : a_(arguments),
        plan_(plan),
        head_(head),
        first_row_(threadIdx.x % 32 / kLanesPerRow * kRows),
        first_column_(slab * kWarpColumns + threadIdx.x % kLanesPerRow * kLaneColumns) {}

  __device__ void run(int64_t sequence) {
    const int64_t slot = slot_of(sequence);
    const bool is_fresh = a_.fresh != nullptr && a_.fresh[sequence];
    TokenRange tokens{sequence * plan_.dense_tokens, (sequence + 1) * plan_.dense_tokens};
    if (a_.cu_seqlens != nullptr) tokens = tokens_of(a_, sequence);
    if (!is_slot(slot)) {
      for (int64_t token = tokens.begin; token < tokens.end; ++token) store_output(token, {});
      return;
    }
    if (!is_fresh) {
#pragma unroll
      for (int i = 0; i < kRows; ++i)
        state_[i] = Pool::template load<kLaneColumns>(in_states(plan_.source, slot, i));
    }
    if (plan_.sequences_ahead > 0) prefetch(sequence + plan_.sequences_ahead);
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      const int64_t to = a_.token_slots != nullptr
                             ? load_index(a_.token_slots, a_.token_slots_type, token)
                         : token + 1 == tokens.end ? slot
                                                   : -1;
      const Rows query = Inputs::template load<kRows>(in_keys(a_.q, token));
      advance(token);
      if (is_slot(to)) store_state(to);
      store_output(token, recall(query, a_.scale * norm_factor(query)));
    }
    if (tokens.begin == tokens.end && a_.initial_state.data != nullptr) store_state(slot);
  }

 private:
  static constexpr int kRows = PaddedKeyDim / kRowGroups;
  using Rows = Run<kRows>;

  __device__ int64_t slot_of(int64_t sequence) const {
    return a_.slots != nullptr ? load_index(a_.slots, a_.slots_type, sequence) : sequence;
  }
  __device__ bool is_slot(int64_t slot) const { return slot >= 0 && slot < a_.pool_slots; }

  // This warp's share of the head's bytes, in one piece: memory serves that faster than its
  // columns.
  __device__ void prefetch([[maybe_unused]] int64_t sequence) const {
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x % 32 != 0 || sequence >= a_.sequences) return;
    const int64_t slot = slot_of(sequence);
    const int size = a_.pool_type == FloatType::fp32 ? 4 : 2;
    const int64_t first = offset(plan_.source, slot, head_) + first_column_ * PaddedKeyDim;
    if (is_slot(slot))
      hopper::prefetch_to_l2(static_cast<const char*>(plan_.source.data) + first * size,
                             kWarpColumns * PaddedKeyDim * size);
#endif
  }

  template <class Void>
  __device__ RunPlace in_states(const Strided<Void, 4>& states, int64_t slot, int row) const {
    return {states.data, a_.pool_type, offset(states, slot, head_, first_row_ + row, first_column_),
            states.stride[3], first_row_ + row < a_.key_dim ? a_.value_dim - first_column_ : 0};
  }
  __device__ RunPlace in_keys(const Strided<const void, 3>& tensor, int64_t row) const {
    return {tensor.data, a_.type,
            offset(tensor, row, head_ * plan_.group_reciprocal >> 32, first_row_), tensor.stride[2],
            a_.key_dim - first_row_};
  }
  template <class Element>
  __device__ RunPlace in_values(const Strided<Element, 3>& tensor, int64_t row) const {
    return {tensor.data, a_.type, offset(tensor, row, head_, first_column_), tensor.stride[2],
            a_.value_dim - first_column_};
  }

  __device__ float norm_factor(const Rows& x) const {
    if (!a_.l2norm) return 1;
    float squares = 0;
#pragma unroll
    for (const float element : x.x) squares = fmaf(element, element, squares);
    return rsqrtf(sum_over_lanes<kRowGroups, kLanesPerRow>(squares) + kNormEpsilon);
  }

  // factor · Sᵀx
  __device__ Columns recall(const Rows& x, float factor) const {
    Columns sums{};
#pragma unroll
    for (int j = 0; j < kLaneColumns; ++j) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) sums.x[j] = fmaf(state_[i].x[j], x.x[i], sums.x[j]);
      sums.x[j] = factor * sum_over_lanes<kRowGroups, kLanesPerRow>(sums.x[j]);
    }
    return sums;
  }

  __device__ void advance(int64_t token) {
    for (int update = 0; update < a_.updates; ++update) {
      const int64_t row = token * a_.updates + update;
      const Rows key = Inputs::template load<kRows>(in_keys(a_.k, row));
      const Columns value = Inputs::template load<kLaneColumns>(in_values(a_.v, row));
      const float log_gate = update == 0 ? log_gate_of(a_, a_.raw, token, head_) : 0;
      const float beta = beta_of(a_, a_.raw, row, head_);
      const float decay = expf(log_gate);
      const float factor = norm_factor(key);
      const Columns recalled = recall(key, decay * factor);
#pragma unroll
      for (int j = 0; j < kLaneColumns; ++j) {
        const float correction = factor * beta * (value.x[j] - recalled.x[j]);
#pragma unroll
        for (int i = 0; i < kRows; ++i)
          state_[i].x[j] = fmaf(key.x[i], correction, decay * state_[i].x[j]);
      }
    }
  }

  __device__ void store_state(int64_t slot) const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) Pool::store(in_states(a_.pool, slot, i), state_[i]);
  }

  __device__ void store_output(int64_t token, const Columns& output) const {
    if (first_row_ == 0) Inputs::store(in_values(a_.o, token), output);
  }

  const DeltaDecode& a_;
  const Plan& plan_;
  int head_;
  int first_row_;
  int first_column_;
  Columns state_[kRows] = {};
};

// The grid's axes are columns, heads and sequences.
template <class Inputs, class Pool, int PaddedKeyDim>
__global__ void __launch_bounds__(32 * kWarps)
    delta_decode(const __grid_constant__ DeltaDecode a, const __grid_constant__ Plan plan) {
  const int slab = blockIdx.x * kWarps + threadIdx.x / 32;
  if (slab * kWarpColumns >= a.value_dim) return;
  WarpColumns<Inputs, Pool, PaddedKeyDim>(a, plan, blockIdx.y, slab)
      .run(plan.first_sequence + blockIdx.z);
}

using Kernel = void (*)(DeltaDecode, Plan);

template <class Inputs, class Pool>
Kernel kernel_for_keys(int key_dim) {
  return key_dim <= 64    ? delta_decode<Inputs, Pool, 64>
         : key_dim <= 128 ? delta_decode<Inputs, Pool, 128>
                          : delta_decode<Inputs, Pool, kLargestHead>;
}

template <class Element>
Kernel kernel_for_pool(const DeltaDecode& a) {
  return a.pool_type == FloatType::fp32
             ? kernel_for_keys<WideAccess<Element>, WideAccess<float>>(a.key_dim)
             : kernel_for_keys<WideAccess<Element>, WideAccess<Bf16>>(a.key_dim);
}

Strided<const void, 4> source_of(const DeltaDecode& a) {
  if (a.initial_state.data != nullptr) return a.initial_state;
  return {a.pool.data, {a.pool.stride[0], a.pool.stride[1], a.pool.stride[2], a.pool.stride[3]}};
}

bool is_wide(const DeltaDecode& a) {
  return a.type != FloatType::fp32 && (a.key_dim == 64 || a.key_dim == 128 || a.key_dim == 256) &&
         a.value_dim % kWarpColumns == 0 && has_aligned_rows(a.pool, a.pool_type) &&
         has_aligned_rows(source_of(a), a.pool_type) && has_aligned_rows(a.q, a.type) &&
         has_aligned_rows(a.k, a.type) && has_aligned_rows(a.v, a.type) &&
         has_aligned_rows(a.o, a.type);
}

Kernel kernel_for(const DeltaDecode& a) {
  if (!is_wide(a)) return kernel_for_keys<AnyAccess, AnyAccess>(a.key_dim);
  return a.type == FloatType::bf16 ? kernel_for_pool<Bf16>(a) : kernel_for_pool<Fp16>(a);
}

// About 4 MB ahead. At 16 MB it is slower than no prefetch.
int sequences_ahead(const DeltaDecode& a) {
  const int64_t bytes =
      int64_t{a.value_heads} * a.key_dim * a.value_dim * (a.pool_type == FloatType::fp32 ? 4 : 2);
  const int64_t ahead = (int64_t{4} << 20) / bytes;
  return is_wide(a) && source_of(a).stride[2] == a.value_dim && ahead < a.sequences
             ? static_cast<int>(ahead)
             : 0;
}

}  // namespace

const char* why_unsupported(const DeltaDecode& a) {
  if (const char* reason = why_malformed(a, a.raw)) return reason;
  if ((a.slots == nullptr && a.initial_state.data == nullptr) ||
      (a.tokens > 0 && a.o.data == nullptr) || (a.pool_slots > 0 && a.pool.data == nullptr)) {
    return "slots, o and pool must not be null";
  }
  if (a.value_heads > kLongestAxis) return "the decode kernel takes up to 65,535 value heads";
  if (a.pool_type == FloatType::fp16) return "the pool must be fp32 or bf16";
  return why_not_portable();
}

cudaError_t launch(const DeltaDecode& a, cudaStream_t stream) {
  if (why_unsupported(a) != nullptr) return cudaErrorInvalidValue;
  const uint64_t group = a.value_heads / a.key_heads;
  Plan plan{0, a.tokens / a.sequences, ((uint64_t{1} << 32) + group - 1) / group,
            sequences_ahead(a), source_of(a)};
  in_batches(a.sequences, [&](int64_t first, unsigned count) {
    const dim3 grid((a.value_dim - 1) / (kWarps * kWarpColumns) + 1, a.value_heads, count);
    plan.first_sequence = first;
    kernel_for(a)<<<grid, 32 * kWarps, 0, stream>>>(a, plan);
  });
  return cudaGetLastError();
}

}  // namespace assay::gpu
