#include "assay/gpu/ncp/totals.h"

#include <bit>

#include "assay/gpu/ncp/share.cuh"

namespace assay::gpu::ncp {
namespace {

constexpr int kWarps = 32;

__device__ double sum_over_warp(double x) {
  for (int step = 16; step > 0; step /= 2) x += __shfl_xor_sync(kWholeWarp, x, step);
  return x;
}

__global__ void __launch_bounds__(32 * kWarps)
    ncp_add_up(const float* parts, int64_t count, Factor factor, float* total) {
  __shared__ double of_warps[kWarps];
  const double scale = factor.value();
  double sum = 0;
#pragma unroll 8
  for (int64_t i = threadIdx.x; i < count; i += 32 * kWarps) sum += parts[i];
  of_warps[threadIdx.x / 32] = sum_over_warp(sum);
  __syncthreads();
  sum = sum_over_warp(of_warps[threadIdx.x % 32]);
  if (threadIdx.x == 0) *total = static_cast<float>(sum * scale);
}

// `ways` warps share each 32 elements, and take the parts in turn.
__global__ void __launch_bounds__(32 * kWarps)
    ncp_add_parts(Parts parts, int ways, FloatType type, Output<3> total, Factor factor) {
  __shared__ float of_threads[32 * kWarps];
  const auto scale = static_cast<float>(factor.value());
  const unsigned across = blockDim.x / ways;
  const unsigned way = threadIdx.x / across;
  const unsigned element = blockIdx.x * across + threadIdx.x % across;
  const auto size = static_cast<unsigned>(parts.size());
  float sum = 0;
  if (element < size) {
    for_each_fetched<4>(
        parts.count > way ? (static_cast<int>(parts.count) - 1 - way) / ways + 1 : 0,
        [&](int i) { return parts.data[uint64_t{way + i * ways} * size + element]; },
        [&](int, float part) { sum += part; });
  }
  if (ways > 1) {
    of_threads[threadIdx.x] = sum;
    __syncthreads();
  }
  if (way > 0 || element >= size) return;
  for (int other = 1; other < ways; ++other) sum += of_threads[threadIdx.x + other * across];
  const unsigned row = element / parts.columns;
  const unsigned layer = row / parts.rows;
  store_float(total.data, type,
              layer * total.stride[0] + (row - layer * parts.rows) * total.stride[1] +
                  (element - row * parts.columns) * total.stride[2],
              sum * scale);
}

}  // namespace

void add_up(Queue& queue, const float* parts, int64_t count, const Factor& factor, float* total) {
  start(queue, ncp_add_up, {1, 32 * kWarps}, parts, count, factor, total);
}

void add_parts(Queue& queue, const Parts& parts, FloatType type, const Output<3>& total,
               const Factor& factor) {
  queue.require(parts.size() <= INT_MAX, "a weight has more than 2³¹ elements");
  const int ways =
      static_cast<int>(std::bit_floor(std::clamp<uint64_t>(parts.count / 8, 1, kWarps)));
  const int threads = std::max(32 * ways, 256);
  start(queue, ncp_add_parts, {parts_of(parts.size(), threads / ways), threads}, parts, ways, type,
        total, factor);
}

}  // namespace assay::gpu::ncp
