// Cuts the search for a link's state short, where the gates have erased what came before.
//
// Once a piece's last gates multiply to 2⁻³² or less, and the updates among them do not make up for
// that, all that precedes them leaves less than fp32's rounding of itself. The piece's M is then 0,
// and its B comes from those last chunks alone. The same holds backwards, for C.
#pragma once

#include "assay/gpu/delta/hopper/work.cuh"
#include "assay/gpu/numbers.cuh"

namespace assay::gpu::hopper {

inline constexpr int kLanesForGates = 16;  // Of one chunk.

// Of the chunk that this lane and its neighbours name. A piece's first gate is left out, since
// going backwards it shrinks what is kept as much as what is dropped.
__device__ inline float gate_sum(const DeltaInputs& a, const Work& work, int chunk) {
  const int first_token = min(work.token_of(0), work.token_of(work.chunks - 1));
  float sum = 0;
#pragma unroll
  for (int step = 0; step < kChunkRows; step += kLanesForGates) {
    const int index = step + threadIdx.x % kLanesForGates;
    const int token = work.token_of(chunk) + index;
    const bool counts = chunk >= 0 && index < work.tokens_in(chunk) && token != first_token;
    sum += counts ? __ldg(a.g.data + offset(a.g, token, work.head)) : 0;
  }
  return sum_over_lanes<kLanesForGates>(sum);
}

// The last chunk of the pass from which on the gates forget, or −1.
template <int Count>
__device__ int first_needed_chunk(const DeltaInputs& a, const Work& work, float (&sums)[Count]) {
  constexpr float kForgotten = -32 * 0.6931472F;
  if (a.g.data == nullptr) return -1;
  float total = 0;
  for (int last = work.chunks - 1; last >= 0; last -= Count) {
    const float sum = gate_sum(a, work, last - threadIdx.x / kLanesForGates);
    __syncthreads();
    if (threadIdx.x % kLanesForGates == 0) sums[threadIdx.x / kLanesForGates] = sum;
    __syncthreads();
#pragma unroll 4
    for (int i = 0; i < Count; ++i) {
      total += sums[i];
      if (total <= kForgotten) return last - i;
    }
  }
  return -1;
}

// An update stretches the state along its key by |1 − β‖k‖²|. A thread takes a whole row, so that
// the block has all its loads in flight at once.
template <Narrow Element, int KeyDim>
__device__ float stretch_of(const DeltaInputs& a, const Work& work, int row) {
  const float beta = load_float(a.beta.data, a.beta_type, offset(a.beta, row, work.head));
  if (a.l2norm) return fabsf(1 - beta);
  const auto* const key = reinterpret_cast<const uint4*>(static_cast<const Element*>(a.k.data) +
                                                         offset(a.k, row, work.key_head));
  float squares = 0;
#pragma unroll 16
  for (int i = 0; i < KeyDim / 8; ++i) {
    const uint4 piece = __ldg(key + i);
#pragma unroll
    for (const uint32_t bits : {piece.x, piece.y, piece.z, piece.w}) {
      const float2 pair = unpack<Element>(bits);
      squares = fmaf(pair.x, pair.x, fmaf(pair.y, pair.y, squares));
    }
  }
  return fabsf(1 - beta * squares);
}

// Whether the updates from chunk `first` on may enlarge the state more than e times. Rounded unit
// keys with β = 2 stay below that. The blocks for M and for B add in one order, and so agree.
template <Narrow Element, int KeyDim, int Count>
__device__ bool updates_enlarge(const DeltaInputs& a, const Work& work, int first,
                                float (&sums)[Count]) {
  const int earliest = work.step > 0 ? first : work.chunks - 1;
  const int latest = work.step > 0 ? work.chunks - 1 : first;
  const int end = (work.token_of(latest) + work.tokens_in(latest)) * a.updates;
  float growth = 0;
#pragma unroll 1
  for (int row = work.token_of(earliest) * a.updates + threadIdx.x; row < end; row += blockDim.x) {
    const float stretch = stretch_of<Element, KeyDim>(a, work, row);
    if (!(stretch <= 1)) growth += __logf(stretch);
  }
  __syncthreads();
  growth = sum_over_lanes<kLanesForGates>(growth);
  if (threadIdx.x % kLanesForGates == 0) sums[threadIdx.x / kLanesForGates] = growth;
  __syncthreads();
  float total = 0;
  for (int i = 0; i < Count; ++i) total += sums[i];
  return !(total <= 1);
}

// By the whole block. `work` and `sums` lie in shared memory.
template <Narrow Element, int KeyDim, int Count>
__device__ void skip_forgotten_chunks(const DeltaInputs& a, Work& work, float (&sums)[Count]) {
  int first = first_needed_chunk(a, work, sums);
  if (first >= 0 && updates_enlarge<Element, KeyDim>(a, work, first, sums)) first = -1;
  __syncthreads();
  if (threadIdx.x == 0 && work.has_matrix != nullptr) {
    *work.has_matrix = first < 0;
    if (first >= 0) work.columns = 0;
  } else if (threadIdx.x == 0 && first > 0) {
    work.skip(first);
  }
  __syncthreads();
}

}  // namespace assay::gpu::hopper
