// The plan: cuts a batch into pieces and orders them. It runs on the device, where the lengths are.
#include "assay/gpu/delta/kernels.h"
#include "assay/gpu/hopper/launch.cuh"
#include "assay/gpu/stream/sequence.cuh"

namespace assay::gpu::hopper {
namespace {

constexpr int kPlanThreads = kMostLinks;

// The sequence that a link belongs to.
struct Owner {
  int sequence;
  int place;  // Of its first piece.
  int first_link;
};

__device__ int choose_longest_piece(const int* chunks, int sequences, const Capacity& capacity) {
  __shared__ unsigned long long best;
  if (threadIdx.x == 0) best = ~0ULL;
  __syncthreads();
  int longest = 1;
  int total = 0;
  for (int i = threadIdx.x % 32; i < sequences; i += 32) {
    longest = max(longest, chunks[i]);
    total += chunks[i];
  }
  longest = __reduce_max_sync(~0U, longest);
  total = __reduce_add_sync(~0U, total);
  // Cuts cannot help if no sequence is longer than a multiprocessor's share of the batch.
  const bool is_even =
      int64_t{longest} * capacity.multiprocessors <= int64_t{total} * capacity.output_blocks;
  if (capacity.links == 0 || (is_even && !capacity.eager)) return longest;
  if (threadIdx.x < kMostPieces) {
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
    delta_plan(const __grid_constant__ DeltaInputs a, const __grid_constant__ Schedule schedule) {
  __shared__ int chunks[kMostScheduledSequences];
  __shared__ int pieces[kMostScheduledSequences];
  __shared__ int piece_length[kMostScheduledSequences];
  __shared__ Owner owners[kMostLinks];
  __shared__ int links;
  let_next_kernel_start();
  const int sequences = static_cast<int>(a.sequences);
  const int chunk_tokens = kChunkRows / a.updates;
  for (int i = threadIdx.x; i < sequences; i += kPlanThreads) {
    const TokenRange range = tokens_of(a, i);
    chunks[i] = (static_cast<int>(range.end - range.begin) + chunk_tokens - 1) / chunk_tokens;
  }
  const int longest_piece = choose_longest_piece(chunks, sequences, schedule.capacity);
  for (int i = threadIdx.x; i < sequences; i += kPlanThreads) {
    pieces[i] = pieces_of(chunks[i], longest_piece);
    piece_length[i] = chunks[i] / pieces[i];
  }
  __syncthreads();

  const auto write_piece = [&](int sequence, int index, int place, int link) {
    const TokenRange range = tokens_of(a, sequence);
    const bool is_last = index + 1 == pieces[sequence];
    const auto start_of = [&](int piece) {
      return static_cast<int>(range.begin) +
             first_chunk_of(piece, pieces[sequence], chunks[sequence]) * chunk_tokens;
    };
    const int begin = start_of(index);
    const int end = is_last ? static_cast<int>(range.end) : start_of(index + 1);
    const Piece piece{sequence, begin, end - begin, index > 0 ? link + index - 1 : kNoLink,
                      is_last ? kNoLink : link + index};
    schedule.pieces[place + index] = piece;
    if (index > 0) schedule.links[piece.link_before].after = piece;
    if (!is_last) schedule.links[piece.link_after].before = piece;
  };

  // Each sequence's thread writes its first piece. Each link's thread then writes the next one.
  for (int i = threadIdx.x; i < sequences; i += kPlanThreads) {
    int place = 0;
    int link = 0;
    for (int other = 0; other < sequences; ++other) {
      const bool is_ahead = piece_length[other] + (other < i ? 1 : 0) > piece_length[i];
      place += is_ahead ? pieces[other] : 0;
      link += other < i ? pieces[other] - 1 : 0;
    }
    write_piece(i, 0, place, link);
    const int end_link = link + pieces[i] - 1;
    for (int each = link; each < end_link; ++each) owners[each] = {i, place, link};
    if (i + 1 == sequences) *schedule.counts = {sequences + end_link, links = end_link};
  }
  __syncthreads();
  if (const int link = threadIdx.x; link < links) {
    const Owner owner = owners[link];
    write_piece(owner.sequence, link - owner.first_link + 1, owner.place, owner.first_link);
  }
}

}  // namespace

cudaError_t launch_plan(const DeltaInputs& a, const Schedule& schedule, cudaStream_t stream) {
  if (schedule.pieces == nullptr) return cudaSuccess;
  delta_plan<<<1, kPlanThreads, 0, stream>>>(a, schedule);
  return cudaGetLastError();
}

}  // namespace assay::gpu::hopper
