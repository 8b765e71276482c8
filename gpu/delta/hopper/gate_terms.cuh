// d_g of one chunk, from what passes across each token's gate.
//
// That is: the entering state to the leaving one; what earlier rows write to the leaving state;
// what this and later rows read of the entering state; and what they read of earlier rows. Summed
// like this, no large term has to cancel another that was rounded differently.
#pragma once

#include "assay/gpu/delta/hopper/rows.cuh"

namespace assay::gpu::hopper {

// A lane's part of the sums along the columns of a warp's blocks.
struct ColumnTerms {
  __device__ void set(int block, const Accumulator& terms) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      pairs[2 * block + half] = {terms.quarter[2 * half].x + terms.quarter[2 * half + 1].x,
                                 terms.quarter[2 * half].y + terms.quarter[2 * half + 1].y};
    }
  }

  float2 pairs[8] = {};
};

// Lives in shared memory. Each warp adds to a copy of its own, so the order of sums is fixed.
class GateTerms {
 public:
  // A term counts for the gates of its own token and earlier ones, or only for later ones.
  enum Kind { of_row, of_token, of_row_for_later, kKinds };

  __device__ void clear(int warp) {
    for (auto& terms : terms_) reinterpret_cast<float2*>(terms[warp])[lane_index()] = {};
    __syncwarp();
  }

  // Each exchange halves what a lane holds, until lane l has columns 2 l and 2 l + 1.
  __device__ void add_columns(Kind kind, int warp, ColumnTerms terms) {
    float2(&pairs)[8] = terms.pairs;
#pragma unroll
    for (int count = 4; count >= 1; count /= 2) {
      const int distance = 16 / count;
      const bool keeps_second = (lane_index() & distance) != 0;
      const auto exchange = [&](float first, float second) {
        return (keeps_second ? second : first) +
               __shfl_xor_sync(kWholeWarp, keeps_second ? first : second, distance);
      };
#pragma unroll
      for (int i = 0; i < count; ++i) {
        pairs[i] = {exchange(pairs[2 * i].x, pairs[2 * i + 1].x),
                    exchange(pairs[2 * i].y, pairs[2 * i + 1].y)};
      }
    }
    float2& sums = reinterpret_cast<float2*>(terms_[kind][warp])[lane_index()];
    sums = {sums.x + pairs[0].x, sums.y + pairs[0].y};
  }

  // A block's sum along each of its rows, which are the warp's own.
  __device__ void add_rows(int warp, const Accumulator& terms) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float sum = sum_over_lanes<4>(terms.quarter[i].x + terms.quarter[i].y +
                                          terms.quarter[i + 2].x + terms.quarter[i + 2].y);
      if (lane_index() % 4 == 0) terms_[of_row][warp][16 * warp + fragment_row(i)] += sum;
    }
    __syncwarp();
  }

  // This lane's part of what counts for every gate.
  __device__ void set_for_all(int warp, float part) {
    const float sum = sum_over_lanes<32>(part);
    if (lane_index() == 0) for_all_[warp] = sum;
  }

  // By one warp, after a barrier. store(token, d_g) takes each of the first `tokens`.
  template <class Store>
  __device__ void finish(int tokens, int updates, Store store) const {
    const int lane = lane_index();
    float own[2] = {};
    float for_later[2] = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int token = 2 * lane + i;
      if (token >= tokens) continue;
      own[i] = total(of_token, token);
      for (int row = token * updates; row < (token + 1) * updates; ++row) {
        own[i] += total(of_row, row);
        for_later[i] += total(of_row_for_later, row);
      }
    }
    float from_here = own[0] + own[1];
    float to_here = for_later[0] + for_later[1];
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
      const float later = __shfl_down_sync(kWholeWarp, from_here, step);
      const float earlier = __shfl_up_sync(kWholeWarp, to_here, step);
      if (lane + step < 32) from_here += later;
      if (lane >= step) to_here += earlier;
    }
    const float after = __shfl_down_sync(kWholeWarp, from_here, 1);
    const float before = __shfl_up_sync(kWholeWarp, to_here, 1);
    const float base =
        (for_all_[0] + for_all_[1]) + (for_all_[2] + for_all_[3]) + (lane > 0 ? before : 0);
    if (2 * lane < tokens) store(2 * lane, base + from_here);
    if (2 * lane + 1 < tokens)
      store(2 * lane + 1, base + for_later[0] + own[1] + (lane < 31 ? after : 0));
  }

 private:
  __device__ float total(Kind kind, int index) const {
    return (terms_[kind][0][index] + terms_[kind][1][index]) +
           (terms_[kind][2][index] + terms_[kind][3][index]);
  }

  alignas(8) float terms_[kKinds][4][kChunkRows];
  float for_all_[4];
};

}  // namespace assay::gpu::hopper
