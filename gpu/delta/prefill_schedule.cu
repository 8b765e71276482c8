// The two small kernels around the Hopper kernel's passes: planning, and chaining the links.
#include "assay/gpu/delta/prefill_kernels.h"
#include "assay/gpu/delta/prefill_sequence.cuh"
#include "assay/gpu/hopper/launch.cuh"
#include "assay/gpu/numbers.cuh"

namespace assay::gpu::hopper {
namespace {

constexpr int kPlanThreads = 256;

__device__ int choose_longest_piece(const int* chunks, int sequences, const Capacity& capacity) {
  __shared__ unsigned long long best;
  if (threadIdx.x == 0) best = ~0ULL;
  __syncthreads();
  if (threadIdx.x < kMostPieces) {
    int longest = 1;
    for (int i = 0; i < sequences; ++i) longest = max(longest, chunks[i]);
    const int candidate = (longest + threadIdx.x) / (threadIdx.x + 1);
    Estimate estimate(candidate);
    for (int i = 0; i < sequences; ++i) estimate.add_sequence(chunks[i]);
    // Positive floats order as their bits do.
    const unsigned time = __float_as_uint(estimate.time(capacity));
    const unsigned least = __reduce_min_sync(~0U, time);
    const unsigned chosen = __reduce_min_sync(~0U, time == least ? candidate : ~0U);
    if (threadIdx.x % 32 == 0)
      atomicMin(&best, static_cast<unsigned long long>(least) << 32 | chosen);
  }
  __syncthreads();
  return static_cast<int>(best);
}

__global__ void __launch_bounds__(kPlanThreads)
    delta_prefill_plan(const __grid_constant__ DeltaPrefill a, Capacity capacity,
                       Schedule schedule) {
  __shared__ int chunks[kMostScheduledSequences];
  __shared__ int pieces[kMostScheduledSequences];
  __shared__ int piece_length[kMostScheduledSequences];
  let_next_kernel_start();
  const int sequences = static_cast<int>(a.sequences);
  const int chunk_tokens = kChunkRows / a.updates;
  for (int i = threadIdx.x; i < sequences; i += kPlanThreads) {
    const TokenRange range = tokens_of(a, i);
    chunks[i] = (static_cast<int>(range.end - range.begin) + chunk_tokens - 1) / chunk_tokens;
  }
  const int longest_piece = choose_longest_piece(chunks, sequences, capacity);
  for (int i = threadIdx.x; i < sequences; i += kPlanThreads) {
    pieces[i] = pieces_of(chunks[i], longest_piece);
    piece_length[i] = chunks[i] / pieces[i];
  }
  __syncthreads();

  for (int i = threadIdx.x; i < sequences; i += kPlanThreads) {
    int place = 0;
    int link = 0;
    for (int other = 0; other < sequences; ++other) {
      const bool is_ahead = piece_length[other] + (other < i ? 1 : 0) > piece_length[i];
      place += is_ahead ? pieces[other] : 0;
      link += other < i ? pieces[other] - 1 : 0;
    }
    const TokenRange range = tokens_of(a, i);
    int begin = static_cast<int>(range.begin);
    for (int index = 0; index < pieces[i]; ++index) {
      const bool is_last = index + 1 == pieces[i];
      const int end = static_cast<int>(
          is_last ? range.end
                  : range.begin + first_chunk_of(index + 1, pieces[i], chunks[i]) * chunk_tokens);
      const Piece piece{i, begin, end - begin, index > 0 ? link + index - 1 : kNoLink,
                        is_last ? kNoLink : link + index};
      schedule.pieces[place + index] = piece;
      if (!is_last) schedule.links[link + index] = piece;
      begin = end;
    }
    const int links = link + pieces[i] - 1;
    if (i + 1 == sequences) *schedule.counts = {sequences + links, links};
  }
}

constexpr int kChainColumns = 8;
constexpr int kChainThreads = 512;

// Some columns of the states of one head of one sequence: B_next ← M_next B + B_next, in fp32.
// Several lanes share a row of M, so that a whole M is in flight at once.
template <int KeyDim>
__device__ void chain_columns(const DeltaPrefill& a, const Schedule& schedule, int link, int head,
                              int first_column) {
  constexpr int kLanes = kChainThreads / KeyDim;
  constexpr int kQuads = KeyDim / 4 / kLanes;
  __shared__ float4 state[kChainColumns][KeyDim / 4];
  const int row = threadIdx.x / kLanes;
  const int part = threadIdx.x % kLanes;
  const auto row_index = [&](int of_link) {
    return (int64_t{of_link} * a.value_heads + head) * KeyDim + row;
  };
  const auto offsets = [&](int of_link) {
    return reinterpret_cast<float4*>(schedule.offsets + row_index(of_link) * a.value_dim +
                                     first_column);
  };

  float4 low = offsets(link)[0];
  float4 high = offsets(link)[1];
  const int links = schedule.counts->links;
  for (++link; link < links && schedule.links[link].link_before != kNoLink; ++link) {
    const auto* matrix =
        reinterpret_cast<const float4*>(schedule.matrices + row_index(link) * KeyDim) + part;
    const float before[kChainColumns] = {low.x,  low.y,  low.z,  low.w,
                                         high.x, high.y, high.z, high.w};
    low = offsets(link)[0];
    high = offsets(link)[1];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kChainColumns; ++j) {
      if (part == 0) reinterpret_cast<float*>(state[j])[row] = before[j];
    }
    __syncthreads();
    float sums[kChainColumns] = {};
#pragma unroll 8
    for (int i = 0; i < kQuads; ++i) {
      const float4 m = __ldg(matrix + i * kLanes);
#pragma unroll
      for (int j = 0; j < kChainColumns; ++j) {
        const float4 s = state[j][i * kLanes + part];
        sums[j] = fmaf(m.x, s.x, fmaf(m.y, s.y, fmaf(m.z, s.z, fmaf(m.w, s.w, sums[j]))));
      }
    }
#pragma unroll
    for (float& sum : sums) sum = sum_over_lanes<kLanes>(sum);
    low = {low.x + sums[0], low.y + sums[1], low.z + sums[2], low.w + sums[3]};
    high = {high.x + sums[4], high.y + sums[5], high.z + sums[6], high.w + sums[7]};
    if (part == 0) {
      offsets(link)[0] = low;
      offsets(link)[1] = high;
    }
  }
}

template <int KeyDim>
__global__ void __launch_bounds__(kChainThreads)
    delta_prefill_chain(const __grid_constant__ DeltaPrefill a, Schedule schedule) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  const int slabs = a.value_dim / kChainColumns;
  const int links = schedule.counts->links;
  for (int link = 0; link + 1 < links; ++link) {
    if (schedule.links[link].link_before != kNoLink) continue;
    for (int item = blockIdx.x; item < a.value_heads * slabs; item += gridDim.x) {
      chain_columns<KeyDim>(a, schedule, link, item / slabs, item % slabs * kChainColumns);
    }
  }
}

}  // namespace

cudaError_t launch_plan(const DeltaPrefill& a, const Capacity& capacity, const Schedule& schedule,
                        cudaStream_t stream) {
  delta_prefill_plan<<<1, kPlanThreads, 0, stream>>>(a, capacity, schedule);
  return cudaGetLastError();
}

cudaError_t launch_chain(const DeltaPrefill& a, const Capacity& capacity, const Schedule& schedule,
                         cudaStream_t stream) {
  const auto kernel = a.key_dim == 64    ? delta_prefill_chain<64>
                      : a.key_dim == 128 ? delta_prefill_chain<128>
                                         : delta_prefill_chain<256>;
  const int blocks =
      min(a.value_heads * (a.value_dim / kChainColumns), 2 * capacity.multiprocessors);
  return launch_overlapped(kernel, {blocks, kChainThreads, 0, stream, true}, a, schedule);
}

}  // namespace assay::gpu::hopper
