// Σ (codeword − concept) for any type, size and strides. Tiles of concepts pass through shared
// memory. Eight lanes have a codeword's sum in their registers, and add its concepts in order.
#include <cuda_pipeline_primitives.h>

#include "assay/gpu/ncp/codebook_kernels.h"
#include "assay/gpu/rowwise/block_sum.cuh"
#include "assay/gpu/rowwise/ring.cuh"

namespace assay::gpu::ncp::portable {
namespace {

constexpr int kChannels = 128;              // A block's.
constexpr int kLanes = kChannels / kShare;  // That share a row.
constexpr int kTile = kRowThreads / kLanes;
constexpr int kOwn = 2;              // A thread's codewords.
constexpr int kBand = kOwn * kTile;  // A block's.
constexpr int kDepth = 2;
constexpr int kSlots = kDepth + 1;

// Which of a tile's concepts have chosen each codeword of the band, as a bit for each.
class Choices {
 public:
  __device__ void mark(unsigned codeword, int row) {
    if (codeword < kBand) atomicOr(&rows_[codeword][row / 32], 1U << row % 32);
  }
  // By the codeword's lanes, together with the rest of their warp.
  __device__ uint64_t take(int codeword) {
    uint64_t& rows = *reinterpret_cast<uint64_t*>(rows_[codeword]);
    const uint64_t taken = rows;
    __syncwarp();
    if (threadIdx.x % kLanes == 0) rows = 0;
    return taken;
  }
  __device__ void clear() {
    if (threadIdx.x < 2 * kBand) rows_[threadIdx.x / 2][threadIdx.x % 2] = 0;
  }

 private:
  alignas(8) unsigned rows_[kBand][kTile / 32];
};

template <class Access>
__global__ void __launch_bounds__(kRowThreads, 1)
    ncp_residuals_portable(Access access, const __grid_constant__ Assigned a, Parts parts) {
  __shared__ int indices[kSlots][kTile];
  __shared__ Choices choices[2];  // In turn, since a fast warp marks the next tile's.
  unsigned rest = blockIdx.x;
  const auto digit = [&](unsigned base) {
    const unsigned own = rest % base;
    rest /= base;
    return static_cast<int>(own);
  };
  const int first_channel = digit(parts_of(a.channels, kChannels)) * kChannels;
  const int band = digit(parts_of(a.codewords, kBand)) * kBand;
  const int segment = digit(a.segments);
  const int64_t part = rest;
  const int own_row = threadIdx.x / kLanes;
  const int own_lane = threadIdx.x % kLanes;
  const auto share_of = [&](bool exists) {
    return Share<Access>(access, exists ? a.channels - first_channel : 0, own_lane, kLanes);
  };

  const Input<2> points =
      from_column(a.pooled, int64_t{segment} * a.channels + first_channel, access.size());
  const int64_t step = parts.count * kTile;
  auto tiles = ring_of<Slots<Access>, kDepth>(
      [&, row = part * kTile + own_row](int slot) mutable {
        if (row < a.concepts) {
          Slots<Access>::start_copy(slot, share_of(true), slice(points, row, access.size()));
          if (own_lane == 0)
            __pipeline_memcpy_async(
                &indices[slot][own_row],
                a.index.data + row * a.index.stride[0] + segment * a.index.stride[1], sizeof(int));
        }
        row += step;
      },
      kSlots);

  const Input<2> codebook =
      from_column(slice(a.codebook, segment, access.size()), first_channel, access.size());
  const auto codeword = [&](int n) { return band + n * kTile + own_row; };
  Values codewords[kOwn];
  Values sums[kOwn] = {};
#pragma unroll
  for (int n = 0; n < kOwn; ++n)
    codewords[n] = share_of(codeword(n) < a.codewords).load(codebook, codeword(n));
  for (Choices& some : choices) some.clear();
  __syncthreads();

  int turn = 0;
#pragma unroll 1
  for (int64_t row = part * kTile + own_row; row - own_row < a.concepts; row += step, turn ^= 1) {
    const int slot = tiles.next_for_block([&](int arrived) {
      if (own_lane == 0 && row < a.concepts)
        choices[turn].mark(indices[arrived][own_row] - static_cast<unsigned>(band), own_row);
    });
    uint64_t chosen[kOwn];
#pragma unroll
    for (int n = 0; n < kOwn; ++n) chosen[n] = choices[turn].take(n * kTile + own_row);
#pragma unroll
    for (int n = 0; n < kOwn; ++n) {
      for (int next = __ffsll(chosen[n]); next != 0;) {
        const auto point = Slots<Access>::get(slot, (next - 1) * kLanes + own_lane);
        chosen[n] &= chosen[n] - 1;
        next = __ffsll(chosen[n]);
        sums[n] = sums[n] + (codewords[n] - Share<Access>::widen(point));
      }
    }
  }

  float* const own = parts[part] + int64_t{segment} * a.codewords * a.channels + first_channel;
#pragma unroll
  for (int n = 0; n < kOwn; ++n)
    share_of(codeword(n) < a.codewords)
        .store_part(own + int64_t{codeword(n)} * a.channels, sums[n]);
}

}  // namespace

Parts residuals(const Assigned& a, Queue& queue) {
  const int64_t each = parts_of(a.channels, kChannels) * parts_of(a.codewords, kBand) * a.segments;
  const int64_t shares = std::max<int64_t>(multiprocessors() / each, 1);
  const Parts parts = take_codebooks(a, std::min(shares, parts_of(a.concepts, 2 * kTile)), queue);
  const auto run = [&]<class Access>(Access access) {
    start(queue, ncp_residuals_portable<Access>,
          {parts.count * each, kRowThreads, Slots<Access>::bytes(kSlots, kRowThreads)}, access, a,
          parts);
  };
  with_access(a.type, a.channels, run, a.pooled, a.codebook);
  return parts;
}

}  // namespace assay::gpu::ncp::portable
