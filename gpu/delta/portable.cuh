// What the portable kernels share. They run the recurrence as it is defined, in fp32.
//
// A sweep carries a matrix whose lines, be they rows or columns, evolve apart from each other. So a
// block takes 32 lines. Eight lanes share a line, and keep it in registers. Each warp stages one
// update's vectors in shared memory, and then the whole block applies them in turn.
#pragma once

#include <algorithm>

#include "assay/gpu/delta/kernels.h"
#include "assay/gpu/numbers.cuh"
#include "assay/gpu/stream/sequence.cuh"

namespace assay::gpu::portable {

inline constexpr int kLines = 32;
inline constexpr int kLanesPerLine = 8;
inline constexpr int kThreads = kLines * kLanesPerLine;
inline constexpr int kStagedRows = kThreads / 32;

// One block's share.
struct Item {
  __device__ int line() const { return first_line + threadIdx.x / kLanesPerLine; }
  __device__ bool is_first_lane() const { return threadIdx.x % kLanesPerLine == 0; }

  int64_t sequence;
  int head;
  int first_line;
};

// Padded to `Length` with zeros, and by one warp.
template <int Length, class Element>
__device__ void stage(const Strided<Element, 3>& tensor, FloatType type, int64_t row, int head,
                      int channels, bool normalise, float (&to)[Length]) {
  const int lane = threadIdx.x % 32;
  float x[Length / 32];
  float squares = 0;
#pragma unroll
  for (int i = 0; i < Length / 32; ++i) {
    const int channel = 32 * i + lane;
    x[i] =
        channel < channels ? load_float(tensor.data, type, offset(tensor, row, head, channel)) : 0;
    squares += x[i] * x[i];
  }
  const float factor = normalise ? rsqrtf(sum_over_lanes<32>(squares) + kNormEpsilon) : 1;
#pragma unroll
  for (int i = 0; i < Length / 32; ++i) to[32 * i + lane] = x[i] * factor;
}

// One update, with its token's gate and query. `Length` is at least K and V.
template <int Length>
struct StagedRow {
  // By one warp.
  __device__ void load(const DeltaInputs& a, int64_t of_row, int head) {
    const int64_t token = of_row / a.updates;
    const bool is_last = of_row + 1 == (token + 1) * a.updates;
    stage(a.k, a.type, of_row, key_head_of(a, head), a.key_dim, a.l2norm, key);
    if (is_last) stage(a.q, a.type, token, key_head_of(a, head), a.key_dim, a.l2norm, query);
    if (threadIdx.x % 32 != 0) return;
    beta = load_float(a.beta.data, a.beta_type, offset(a.beta, of_row, head));
    decay = of_row == token * a.updates && a.g.data != nullptr
                ? expf(a.g.data[offset(a.g, token, head)])
                : 1;
    row = of_row;
    read_token = is_last ? token : -1;
  }

  float key[Length];
  float query[Length];  // If this is the token's last update.
  float beta;
  float decay;  // 1 unless this is its first.
  int64_t row;
  int64_t read_token;  // −1 unless this is its last.
};

// This lane's part of one line: elements part, part + 8, and so on.
template <int Length>
class LinePart {
 public:
  __device__ float dot(const float (&x)[Length]) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kSize; ++i) sum += part_[i] * x[index(i)];
    return sum_over_lanes<kLanesPerLine>(sum);
  }

  __device__ void add(float factor, const float (&x)[Length]) {
    for_each([&](int at, float& element) { element = fmaf(factor, x[at], element); });
  }

  // With the roundings that add(factor · x[i], …) has on each line i of the transposed matrix.
  __device__ void add_transposed(float entry, float factor, const float (&x)[Length]) {
    for_each([&](int at, float& element) { element = fmaf(factor * x[at], entry, element); });
  }

  __device__ void scale(float factor) {
    for_each([&](int, float& element) { element = __fmul_rn(element, factor); });
  }

  // visit(element, its place in a tensor of states), for those that exist. With `Columns` the
  // line is a column of the state, and otherwise a row.
  template <bool Columns, class Float, class Visit>
  __device__ void with_state(const DeltaInputs& a, const Item& item,
                             const Strided<Float, 4>& states, Visit visit) {
    if (states.data == nullptr) return;
    for_each([&](int at, float& element) {
      const int row = Columns ? at : item.line();
      const int column = Columns ? item.line() : at;
      if (row < a.key_dim && column < a.value_dim)
        visit(element, states.data[offset(states, item.sequence, item.head, row, column)]);
    });
  }

  template <bool Columns>
  __device__ void load(const DeltaInputs& a, const Item& item,
                       const Strided<const float, 4>& states) {
    with_state<Columns>(a, item, states, [](float& element, float stored) { element = stored; });
  }

  __device__ void store_column(const DeltaInputs& a, const Item& item,
                               const Strided<float, 4>& states) {
    with_state<true>(a, item, states, [](float element, float& stored) { stored = element; });
  }

 private:
  static constexpr int kSize = Length / kLanesPerLine;
  __device__ static int index(int i) { return kLanesPerLine * i + threadIdx.x % kLanesPerLine; }

  template <class Visit>
  __device__ void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) visit(index(i), part_[i]);
  }

  float part_[kSize] = {};
};

// Has a warp load(staged, row) each update of the sequence, and the block apply(staged) them.
template <class Staged, class Load, class Apply>
__device__ void sweep(const DeltaInputs& a, int64_t sequence, bool backwards,
                      Staged (&staged)[kStagedRows], Load load, Apply apply) {
  const TokenRange tokens = tokens_of(a, sequence);
  const int64_t count = (tokens.end - tokens.begin) * a.updates;
  const int warp = threadIdx.x / 32;
  for (int64_t done = 0; done < count; done += kStagedRows) {
    const int rows = static_cast<int>(min(count - done, int64_t{kStagedRows}));
    __syncthreads();
    if (warp < rows)
      load(staged[warp],
           tokens.begin * a.updates + (backwards ? count - 1 - done - warp : done + warp));
    __syncthreads();
    for (int i = 0; i < rows; ++i) apply(staged[i]);
  }
}

__host__ __device__ inline int slabs_of(int lines) { return (lines + kLines - 1) / kLines; }

// For a matrix of so many lines in each head.
template <class Run>
__device__ void for_each_item(const DeltaInputs& a, int lines, Run run) {
  const int slabs = slabs_of(lines);
  for (int64_t item = blockIdx.x; item < a.sequences * a.value_heads * slabs; item += gridDim.x) {
    const int64_t stream = item / slabs;
    run(Item{stream / a.value_heads, static_cast<int>(stream % a.value_heads),
             static_cast<int>(item % slabs) * kLines});
  }
}

inline unsigned blocks_for(const DeltaInputs& a, int lines) {
  return static_cast<unsigned>(
      std::min<int64_t>(a.sequences * a.value_heads * slabs_of(lines), 1 << 16));
}

// Calls choose with the least padded length that holds both K and V, as a type.
template <class Choose>
cudaError_t with_length(const DeltaInputs& a, Choose choose) {
  const int length = std::max(a.key_dim, a.value_dim);
  if (length <= 64) {
    choose(std::integral_constant<int, 64>{});
  } else if (length <= 128) {
    choose(std::integral_constant<int, 128>{});
  } else {
    choose(std::integral_constant<int, kLargestHead>{});
  }
  return cudaGetLastError();
}

}  // namespace assay::gpu::portable
