// The recurrence as it is defined, in fp32.
//
// The state's columns evolve apart from each other, so a block takes 32 of them. Eight lanes share
// a column, and keep it in registers.
#include <algorithm>

#include "assay/gpu/delta/prefill_kernels.h"
#include "assay/gpu/delta/prefill_sequence.cuh"
#include "assay/gpu/numbers.cuh"

namespace assay::gpu {
namespace {

constexpr int kColumns = 32;
constexpr int kLanesPerColumn = 8;
constexpr int kThreads = kColumns * kLanesPerColumn;
constexpr int kStagedRows = kThreads / 32;  // One for each warp.

// One update, with its token's gate and query.
template <int PaddedKeyDim>
struct StagedRow {
  float key[PaddedKeyDim];
  float query[PaddedKeyDim];  // If this is the token's last update.
  float value[kColumns];
  float beta;
  float decay;         // 1 unless this is its first.
  int64_t read_token;  // −1 unless this is its last.
};

template <int PaddedKeyDim>
__device__ void stage_vector(const DeltaPrefill& a, const Strided<const void, 3>& tensor,
                             int64_t row, int head, float (&to)[PaddedKeyDim]) {
  const int lane = threadIdx.x % 32;
  float x[PaddedKeyDim / 32];
  float squares = 0;
#pragma unroll
  for (int i = 0; i < PaddedKeyDim / 32; ++i) {
    const int channel = 32 * i + lane;
    x[i] = channel < a.key_dim ? load_float(tensor.data, a.type, offset(tensor, row, head, channel))
                               : 0;
    squares += x[i] * x[i];
  }
  const float factor = a.l2norm ? rsqrtf(sum_over_lanes<32>(squares) + kNormEpsilon) : 1;
#pragma unroll
  for (int i = 0; i < PaddedKeyDim / 32; ++i) to[32 * i + lane] = x[i] * factor;
}

// By one warp.
template <int PaddedKeyDim>
__device__ void stage_row(const DeltaPrefill& a, int64_t row, int head, int first_column,
                          StagedRow<PaddedKeyDim>& staged) {
  const int lane = threadIdx.x % 32;
  const int key_head = head / (a.value_heads / a.key_heads);
  const int64_t token = row / a.updates;
  const bool is_first = row == token * a.updates;
  const bool is_last = row + 1 == (token + 1) * a.updates;
  stage_vector(a, a.k, row, key_head, staged.key);
  if (is_last) stage_vector(a, a.q, token, key_head, staged.query);
  const int column = first_column + lane;
  staged.value[lane] =
      column < a.value_dim ? load_float(a.v.data, a.type, offset(a.v, row, head, column)) : 0;
  if (lane == 0) {
    staged.beta = load_float(a.beta.data, a.beta_type, offset(a.beta, row, head));
    staged.decay = is_first && a.g.data != nullptr ? expf(a.g.data[offset(a.g, token, head)]) : 1;
    staged.read_token = is_last ? token : -1;
  }
}

// This lane's part of one column: rows part, part + 8, and so on.
template <int PaddedKeyDim>
class ColumnPart {
 public:
  __device__ float recall(const float (&x)[PaddedKeyDim]) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kSize; ++i) sum += state_[i] * x[row(i)];
    return sum_over_lanes<kLanesPerColumn>(sum);
  }

  __device__ void update(const StagedRow<PaddedKeyDim>& staged) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) state_[i] *= staged.decay;
    const float correction =
        staged.beta * (staged.value[threadIdx.x / kLanesPerColumn] - recall(staged.key));
#pragma unroll
    for (int i = 0; i < kSize; ++i) state_[i] += staged.key[row(i)] * correction;
  }

  // visit(row, element)
  template <class Visit>
  __device__ void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) visit(row(i), state_[i]);
  }

 private:
  static constexpr int kSize = PaddedKeyDim / kLanesPerColumn;
  __device__ static int row(int i) { return kLanesPerColumn * i + threadIdx.x % kLanesPerColumn; }

  float state_[kSize] = {};
};

template <int PaddedKeyDim>
__device__ void run_columns(const DeltaPrefill& a, int64_t sequence, int head, int first_column) {
  __shared__ StagedRow<PaddedKeyDim> staged[kStagedRows];
  const int column = first_column + threadIdx.x / kLanesPerColumn;
  const auto exists = [&](int row) { return row < a.key_dim && column < a.value_dim; };
  ColumnPart<PaddedKeyDim> state;
  if (a.initial_state.data != nullptr) {
    state.for_each([&](int row, float& x) {
      if (exists(row))
        x = a.initial_state.data[offset(a.initial_state, sequence, head, row, column)];
    });
  }

  const TokenRange tokens = tokens_of(a, sequence);
  const int64_t end = tokens.end * a.updates;
  for (int64_t first = tokens.begin * a.updates; first < end; first += kStagedRows) {
    const int rows = static_cast<int>(min(end - first, int64_t{kStagedRows}));
    const int warp = threadIdx.x / 32;
    __syncthreads();
    if (warp < rows) stage_row(a, first + warp, head, first_column, staged[warp]);
    __syncthreads();
    for (int i = 0; i < rows; ++i) {
      state.update(staged[i]);
      if (staged[i].read_token < 0) continue;
      const float output = a.scale * state.recall(staged[i].query);
      if (threadIdx.x % kLanesPerColumn == 0 && column < a.value_dim) {
        store_float(a.o.data, a.type, offset(a.o, staged[i].read_token, head, column), output);
      }
    }
  }

  if (a.final_state.data != nullptr) {
    state.for_each([&](int row, float& x) {
      if (exists(row)) a.final_state.data[offset(a.final_state, sequence, head, row, column)] = x;
    });
  }
}

template <int PaddedKeyDim>
__global__ void __launch_bounds__(kThreads)
    delta_prefill_portable(const __grid_constant__ DeltaPrefill a, int slabs, int64_t items) {
  for (int64_t item = blockIdx.x; item < items; item += gridDim.x) {
    const int64_t stream = item / slabs;
    run_columns<PaddedKeyDim>(a, stream / a.value_heads, static_cast<int>(stream % a.value_heads),
                              static_cast<int>(item % slabs) * kColumns);
  }
}

}  // namespace

cudaError_t launch_portable(const DeltaPrefill& a, cudaStream_t stream) {
  constexpr int64_t kMostBlocks = 1 << 16;
  const int slabs = (a.value_dim + kColumns - 1) / kColumns;
  const int64_t items = a.sequences * a.value_heads * slabs;
  const auto kernel = a.key_dim <= 64    ? delta_prefill_portable<64>
                      : a.key_dim <= 128 ? delta_prefill_portable<128>
                                         : delta_prefill_portable<kLargestHead>;
  kernel<<<static_cast<unsigned>(std::min(items, kMostBlocks)), kThreads, 0, stream>>>(a, slabs,
                                                                                       items);
  return cudaGetLastError();
}

}  // namespace assay::gpu
