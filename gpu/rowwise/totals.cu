#include "assay/gpu/rowwise/totals.h"

#include <bit>
#include <span>

#include "assay/gpu/rowwise/share.cuh"

namespace assay::gpu::rowwise {
namespace {

constexpr int kWarps = 32;

__device__ double sum_over_warp(double x) {
  for (int step = 16; step > 0; step /= 2) x += __shfl_xor_sync(kWholeWarp, x, step);
  return x;
}

__global__ void __launch_bounds__(32 * kWarps)
    sum_of_parts(const float* parts, int64_t count, Factor factor, float* total) {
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

struct Job {
  Total total;
  int ways;    // So many warps share the same elements, and take the parts in turn.
  int length;  // A thread's adjacent elements: 1 or 4.
  unsigned blocks;
};
struct Jobs {
  Job of[6];
};

template <int Length>
__device__ void add_elements(const Job& job, unsigned block, FloatType type, float* of_threads) {
  struct alignas(4 * Length) Word : Run<Length> {};
  const Parts& parts = job.total.parts;
  const Output<3>& total = job.total.tensor;
  const int ways = job.ways;
  const auto scale = static_cast<float>(job.total.factor.value());
  const unsigned across = blockDim.x / ways;
  const unsigned way = threadIdx.x / across;
  const unsigned element = (block * across + threadIdx.x % across) * Length;
  const auto size = static_cast<unsigned>(parts.size());
  Run<Length> sum{};
  if (element < size) {
    for_each_fetched<4>(
        parts.count > way ? (static_cast<int>(parts.count) - 1 - way) / ways + 1 : 0,
        [&](int i) {
          return *reinterpret_cast<const Word*>(parts.data + uint64_t{way + i * ways} * size +
                                                element);
        },
        [&](int, const Run<Length>& part) { sum = sum + part; });
  }
  auto* const sums = reinterpret_cast<Word*>(of_threads);
  if (ways > 1) {
    sums[threadIdx.x] = {sum};
    __syncthreads();
  }
  if (way > 0 || element >= size) return;
  for (int other = 1; other < ways; ++other)
    sum = sum + Run<Length>(sums[threadIdx.x + other * across]);
  const unsigned row = element / parts.columns;
  const unsigned layer = row / parts.rows;
  const int64_t first = layer * total.stride[0] + (row - layer * parts.rows) * total.stride[1] +
                        (element - row * parts.columns) * total.stride[2];
  AnyAccess::store({total.data, type, first, total.stride[2], Length}, sum * scale);
}

__global__ void __launch_bounds__(32 * kWarps)
    totals_of_parts(const __grid_constant__ Jobs jobs, FloatType type) {
  __shared__ __align__(16) float of_threads[4 * 32 * kWarps];
  const Job* job = jobs.of;
  unsigned block = blockIdx.x;
  for (; block >= job->blocks; ++job) block -= job->blocks;
  if (job->length == 4) {
    add_elements<4>(*job, block, type, of_threads);
  } else {
    add_elements<1>(*job, block, type, of_threads);
  }
}

}  // namespace

void add_up(Queue& queue, const float* parts, int64_t count, const Factor& factor, float* total) {
  start(queue, sum_of_parts, {1, 32 * kWarps}, parts, count, factor, total);
}

void add_parts(Queue& queue, FloatType type, std::initializer_list<Total> totals) {
  Jobs jobs{};
  Grid grid{0, 256};
  int count = 0;
  for (const Total& total : totals) {
    if (total.tensor.data == nullptr) continue;
    queue.require(total.parts.size() <= INT_MAX, "a weight has more than 2³¹ elements");
    const int ways =
        static_cast<int>(std::bit_floor(std::clamp<uint64_t>(total.parts.count / 8, 1, kWarps)));
    const bool is_large = total.parts.size() >= 1 << 14;
    jobs.of[count++] = {total, ways, is_large && total.parts.columns % 4 == 0 ? 4 : 1, 0};
    grid.threads = std::max(grid.threads, 32 * ways);
  }
  for (Job& job : std::span(jobs.of, count)) {
    job.blocks = parts_of(job.total.parts.size(), grid.threads / job.ways * job.length);
    grid.blocks += job.blocks;
  }
  start(queue, totals_of_parts, grid, jobs, type);
}

}  // namespace assay::gpu::rowwise
