// Sums over a block of up to 16 warps, always in the same order.
#pragma once

#include "assay/gpu/rowwise/share.cuh"

namespace assay::gpu::rowwise {

inline constexpr int kMostWarps = kRowThreads / 32;

__device__ __forceinline__ int lane() { return threadIdx.x % 32; }
__device__ __forceinline__ float from_lane(float x, int index) {
  return __shfl_sync(kWholeWarp, x, index);
}

template <int Lanes = 32>
__device__ __forceinline__ float largest_over_lanes(float x) {
#pragma unroll
  for (int step = Lanes / 2; step > 0; step /= 2)
    x = fmaxf(x, __shfl_xor_sync(kWholeWarp, x, step));
  return x;
}

// Each warp's part of `Sums` sums. It lives in shared memory.
template <int Sums, int Warps = kMostWarps>
class WarpParts {
 public:
  // Of the sums from `first` on. Lanes trade halves of their values, so that four sums take six
  // shuffles and not twenty.
  template <int Count>
  __device__ void put(int first, Run<Count> terms) {
    constexpr int kLanes = 32 / Count;
#pragma unroll
    for (int half = Count / 2; half > 0; half /= 2) {
      const bool is_upper = (lane() & half * kLanes) != 0;
#pragma unroll
      for (int i = 0; i < half; ++i) {
        const float kept = is_upper ? terms.x[i + half] : terms.x[i];
        const float given = is_upper ? terms.x[i] : terms.x[i + half];
        terms.x[i] = kept + __shfl_xor_sync(kWholeWarp, given, half * kLanes);
      }
    }
    const float part = sum_over_lanes<kLanes>(terms.x[0]);
    if (lane() % kLanes == 0) parts_[first + lane() / kLanes][threadIdx.x / 32] = part;
  }

  // Once, by the whole block and before the first barrier: zeros for the warps that it lacks.
  __device__ void clear() {
    for (int i = threadIdx.x; i < Sums * Warps; i += blockDim.x) {
      if (i % Warps >= blockDim.x / 32) parts_[i / Warps][i % Warps] = 0;
    }
  }

  // After a barrier. Each lane may ask for another.
  __device__ float total(int index) const {
    const auto eight = [&](int first) {
      const float4 a = *reinterpret_cast<const float4*>(parts_[index] + first);
      const float4 b = *reinterpret_cast<const float4*>(parts_[index] + first + 4);
      return ((a.x + a.y) + (a.z + a.w)) + ((b.x + b.y) + (b.z + b.w));
    };
    return Warps > 8 && blockDim.x > 8 * 32 ? eight(0) + eight(8) : eight(0);
  }

 private:
  // The padding puts adjacent sums on other banks.
  alignas(16) float parts_[Sums][Warps + 4];
};

// Gives every thread up to `Most` totals, a power of two, for one barrier. A kernel has one of
// these.
template <int Warps = kMostWarps, int Most = 4>
class BlockSum {
 public:
  __device__ BlockSum() { parts().clear(); }

  template <int Count>
  __device__ Run<Count> operator()(const Run<Count>& terms) {
    // Taken in turn, so that a fast warp cannot overwrite what a slow one has yet to read.
    first_ ^= Most;
    parts().put(first_, terms);
    __syncthreads();
    const float total = parts().total(first_ + lane() % Count);
    return tabulate<Count>([&](int i) { return Count == 1 ? total : from_lane(total, i); });
  }
  __device__ float operator()(float term) { return (*this)(Run<1>{term}).x[0]; }

 private:
  __device__ static WarpParts<2 * Most, Warps>& parts() {
    __shared__ WarpParts<2 * Most, Warps> memory;
    return memory;
  }

  int first_ = 0;
};

}  // namespace assay::gpu::rowwise
