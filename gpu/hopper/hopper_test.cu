// The building blocks, on matrices of small integers, whose products are exact.
#include <gmock/gmock.h>

#include <vector>

#include "assay/gpu/hopper/cluster.cuh"
#include "assay/gpu/hopper/inverse.cuh"
#include "assay/gpu/hopper/tensor_map.h"
#include "assay/gpu/hopper/tile.cuh"
#include "assay/gpu/hopper/wgmma.cuh"
#include "assay/gpu/testing.h"

namespace assay::gpu::hopper {
namespace {

constexpr int kSize = 64;
using Matrix = std::vector<float>;

enum class Task { from_tiles, from_registers, by_rows, by_warps, in_tf32, transpose, invert };

struct Maps {
  CUtensorMap a, b, result;
};

// sums = a · bᵀ, 32 terms at a time.
__device__ void multiply_in_tf32(Accumulator (&sums)[4], SwizzledTile<kSize>& a,
                                 SwizzledTile<kSize>& b, SwizzledTile<kSize>& wide, int warp) {
  const auto bits = [](SwizzledTile<kSize>& x, int row, int column) {
    return uint32_t{reinterpret_cast<uint16_t*>(&x.piece(row, column / 8))[column % 8]} << 16;
  };
  for (int first = 0; first < kSize; first += 32) {
    for (int row = warp; row < kSize; row += 4)
      (&wide.piece(row, lane_index() / 4).x)[lane_index() % 4] = bits(b, row, first + lane_index());
    fence_async_proxy();
    sync_group(0);
    for (int step = 0; step < 4; ++step) {
      Fragment left[1];
      for (int q = 0; q < 4; ++q)
        left[0].quarter[q] =
            bits(a, 16 * warp + fragment_row(q), first + 8 * step + q / 2 * 4 + lane_index() % 4);
      fence_registers(left);
      fence_registers(sums);
      wgmma_fence();
      wgmma_tf32(sums, left[0], wide.columns(step));
      wgmma_commit();
      wgmma_wait();
      fence_registers(sums);
    }
    sync_group(0);
  }
}

__global__ void run_task(const __grid_constant__ Maps maps, Task task) {
  __shared__ SwizzledTile<kSize> a, b, result;
  __shared__ TriangularInverse<> inverse;
  __shared__ MBarrier arrived;
  const int warp = uniform(threadIdx.x / 32);
  if (warp == 0 && is_elected()) {
    arrived.init(1);
    fence_async_proxy();
    arrived.arrive_expecting(sizeof a + sizeof b);
    a.start_load({&maps.a, 0, 0, 0}, arrived);
    b.start_last_load({&maps.b, 0, 0, 0}, arrived);
  }
  sync_group(0);
  arrived.wait(0);

  Fragment mine[4];
  Accumulator sums[4] = {};
  for (int j = 0; j < 4; ++j) mine[j] = a.load(warp, j);
  for (int j = 0; j < 4; ++j) {
    if (task == Task::transpose) sums[j] = widened<Bf16>(a.load_transposed(j, warp));
    for (int m = 0; m < 4 && task == Task::by_warps; ++m)
      sums[j] = multiply_add<Bf16>(mine[m], b.load(j, m), sums[j]);
  }
  if (task == Task::invert) {
    for (int m = warp + 1; m < 4; ++m)
      inverse.set_block(m, warp, widened<Bf16>(a.load_transposed(m, warp)));
    const Accumulator diagonal = inverse.invert_diagonal(warp, widened<Bf16>(a.load(warp, warp)));
    sync_group(0);
    inverse.substitute(warp, diagonal, [&](int j, const Accumulator& block) { sums[j] = block; });
  }
  if (task == Task::in_tf32) multiply_in_tf32(sums, a, b, result, warp);
  for (int j = 0; j < 4 && task <= Task::by_rows; ++j) {
    fence_registers(sums);
    wgmma_fence();
    if (task == Task::from_tiles) wgmma<Bf16, 4>(sums, a.columns(j), b.columns(j));
    if (task == Task::from_registers) wgmma<Bf16, 4>(sums, mine[j], b.columns(j));
    if (task == Task::by_rows) wgmma<Bf16, 4, Operand::rows>(sums, mine[j], b.rows(j));
    wgmma_commit();
    wgmma_wait();
    fence_registers(sums);
  }

  for (int j = 0; j < 4; ++j) result.store_transposed(warp, j, transposed(narrowed<Bf16>(sums[j])));
  fence_async_proxy();
  sync_group(0);
  if (warp == 0 && is_elected()) {
    result.start_store({&maps.result, 0, 0, 0});
    wait_for_stores();
  }
}

Matrix run(Task task, const Matrix& a, const Matrix& b) {
  constexpr int kCount = kSize * kSize;
  const int64_t strides[] = {kSize, kSize, 1};
  std::vector<Bf16> host(a.begin(), a.end());
  host.insert(host.end(), b.begin(), b.end());
  Bf16* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 3 * kCount * sizeof(Bf16)), cudaSuccess);
  cudaMemcpy(memory, host.data(), 2 * kCount * sizeof(Bf16), cudaMemcpyHostToDevice);
  Maps maps{};
  int index = 0;
  for (CUtensorMap* map : {&maps.a, &maps.b, &maps.result}) {
    EXPECT_EQ(make_map({memory + kCount * index++, strides, kSize, 1, kSize}, kSize, *map),
              cudaSuccess);
  }
  run_task<<<1, kGroupThreads>>>(maps, task);
  EXPECT_EQ(
      cudaMemcpy(host.data(), memory + 2 * kCount, kCount * sizeof(Bf16), cudaMemcpyDeviceToHost),
      cudaSuccess);
  cudaFree(memory);
  return {host.begin(), host.begin() + kCount};
}

template <class Element>
Matrix matrix(Element element) {
  Matrix result(kSize * kSize);
  for (int i = 0; i < kSize * kSize; ++i)
    result[i] = static_cast<float>(element(i / kSize, i % kSize));
  return result;
}

Matrix irregular(int seed) {
  return matrix([=](int i, int j) { return (i * i * seed + j * 7 + i * j) % 11 % 3 - 1; });
}

Matrix transpose(const Matrix& x) {
  return matrix([&](int i, int j) { return x[j * kSize + i]; });
}

Matrix product(const Matrix& a, const Matrix& b) {
  return matrix([&](int i, int j) {
    float sum = 0;
    for (int m = 0; m < kSize; ++m) sum += a[i * kSize + m] * b[m * kSize + j];
    return sum;
  });
}

TEST_F(HopperTest, TilesTransposeAndMultiply) {
  const Matrix a = irregular(3);
  const Matrix b = irregular(5);
  EXPECT_EQ(run(Task::transpose, a, b), transpose(a));
  EXPECT_EQ(run(Task::by_rows, a, b), product(a, b));
  for (const Task task : {Task::from_tiles, Task::from_registers, Task::by_warps, Task::in_tf32}) {
    EXPECT_EQ(run(task, a, b), product(a, transpose(b)));
  }
}

// One key repeated with β = 2. What lies on and above the diagonal must be ignored.
TEST_F(HopperTest, InvertsATriangle) {
  const Matrix a = matrix([](int i, int j) { return j < i ? 2.0F : NAN; });
  const Matrix expected = matrix([](int i, int j) {
    return j > i ? 0 : j == i ? 1 : (i - j) % 2 == 0 ? 2 : -2;
  });
  EXPECT_EQ(run(Task::invert, a, a), expected);
}

constexpr int kClusterBlocks = 3;

// Block b gives b and −b.
__global__ void __cluster_dims__(kClusterBlocks) exchange_numbers(float2* received) {
  __shared__ ClusterExchange<kClusterBlocks> exchange;
  exchange.open();
  const float own = blockIdx.x;
  const float2* const all = exchange.exchange({own, -own});
  if (threadIdx.x < kClusterBlocks)
    received[blockIdx.x * kClusterBlocks + threadIdx.x] = all[threadIdx.x];
}

TEST_F(HopperTest, EachBlockOfAClusterHearsFromAll) {
  constexpr int kBlocks = 2 * kClusterBlocks;
  std::vector<double> expected;
  for (int i = 0; i < kBlocks * kClusterBlocks; ++i) {
    const double giver = i / kClusterBlocks / kClusterBlocks * kClusterBlocks + i % kClusterBlocks;
    expected.insert(expected.end(), {giver, -giver});
  }
  const auto count = static_cast<int64_t>(expected.size());
  DeviceTensors memory;
  void* const received = memory.upload(Tensor(DType::fp32, {count}));
  exchange_numbers<<<kBlocks, 64>>>(static_cast<float2*>(received));
  EXPECT_EQ(memory.download(received, DType::fp32, count), expected);
}

}  // namespace
}  // namespace assay::gpu::hopper
