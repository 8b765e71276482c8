// A warpgroup's matrix products. They run while the threads go on.
//
// The result has 64 rows, 16 for each warp, and `Blocks` blocks of 16 columns. Each call adds 16
// terms to every sum. A is a Fragment in each warp, or a tile's columns(). B is a tile's columns()
// for A Bᵀ, or its rows() for A B.
//
// A batch goes: wgmma_fence, the calls, wgmma_commit, then wgmma_wait and fence_registers.
#pragma once

#include "assay/gpu/hopper/fragment.cuh"

namespace assay::gpu::hopper {

enum class Operand { columns, rows };

__device__ __forceinline__ void wgmma_fence() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Until at most the last `Pending` batches are unfinished.
template <int Pending = 0>
__device__ __forceinline__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Stops the compiler from moving work on these registers across this point.
template <int Blocks>
__device__ __forceinline__ void fence_registers(Accumulator (&sums)[Blocks]) {
#pragma unroll
  for (Accumulator& block : sums) {
#pragma unroll
    for (float2& pair : block.quarter) asm volatile("" : "+f"(pair.x), "+f"(pair.y)::"memory");
  }
}

template <int Blocks>
__device__ __forceinline__ void fence_registers(Fragment (&fragments)[Blocks]) {
#pragma unroll
  for (Fragment& block : fragments) {
#pragma unroll
    for (uint32_t& pair : block.quarter) asm volatile("" : "+r"(pair)::"memory");
  }
}

// Inline PTX numbers its outputs first, so the text depends on how many sums there are.
// clang-format off
#define ASSAY_PAIR(b, q) "+f"(d[b].quarter[q].x), "+f"(d[b].quarter[q].y)
#define ASSAY_BLOCK(b) ASSAY_PAIR(b, 0), ASSAY_PAIR(b, 1), ASSAY_PAIR(b, 2), ASSAY_PAIR(b, 3)
#define ASSAY_ACCUMULATOR_1 ASSAY_BLOCK(0)
#define ASSAY_ACCUMULATOR_2 ASSAY_ACCUMULATOR_1, ASSAY_BLOCK(1)
#define ASSAY_ACCUMULATOR_3 ASSAY_ACCUMULATOR_2, ASSAY_BLOCK(2)
#define ASSAY_ACCUMULATOR_4 ASSAY_ACCUMULATOR_3, ASSAY_BLOCK(3)
#define ASSAY_NAMES_1 "%0, %1, %2, %3, %4, %5, %6, %7"
#define ASSAY_NAMES_2 ASSAY_NAMES_1 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define ASSAY_NAMES_3 ASSAY_NAMES_2 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define ASSAY_NAMES_4 ASSAY_NAMES_3 ", %24, %25, %26, %27, %28, %29, %30, %31"

#define ASSAY_FLAG_1 "%8"
#define ASSAY_FLAG_2 "%16"
#define ASSAY_FLAG_3 "%24"
#define ASSAY_FLAG_4 "%32"

#define ASSAY_WGMMA(blocks, shape, type, operands, ...)                                \
  asm volatile("{ .reg .pred keep; setp.ne.b32 keep, " ASSAY_FLAG_##blocks ", 0;\n"    \
               "wgmma.mma_async.sync.aligned.m64n" shape ".f32." type "." type " "     \
               "{" ASSAY_NAMES_##blocks "}, " operands "; }"                           \
               : ASSAY_ACCUMULATOR_##blocks : "r"(int{accumulate}), __VA_ARGS__)
#define ASSAY_WGMMA_IF(blocks, width, operands, ...)                  \
  if constexpr (Blocks == (blocks) && std::is_same_v<T, Bf16>) {      \
    ASSAY_WGMMA(blocks, #width "k16", "bf16", operands, __VA_ARGS__); \
  } else if constexpr (Blocks == (blocks)) {                          \
    ASSAY_WGMMA(blocks, #width "k16", "f16", operands, __VA_ARGS__);  \
  }

// Without `accumulate`, the old sums are dropped. Start them as zeros even so, which costs nothing:
// ptxas takes undefined registers for live throughout, runs out, and then serialises every wgmma.
template <Narrow T, int Blocks, Operand B = Operand::columns>
__device__ __forceinline__ void wgmma(Accumulator* d, const Fragment& a, uint64_t b, bool accumulate = true) {
#define ASSAY_INPUTS "r"(a.quarter[0]), "r"(a.quarter[1]), "r"(a.quarter[2]), "r"(a.quarter[3]), \
                     "l"(b), "n"(int{B == Operand::rows})
  ASSAY_WGMMA_IF(1, 16, "{%9, %10, %11, %12}, %13, keep, 1, 1, %14", ASSAY_INPUTS)
  ASSAY_WGMMA_IF(2, 32, "{%17, %18, %19, %20}, %21, keep, 1, 1, %22", ASSAY_INPUTS)
  ASSAY_WGMMA_IF(3, 48, "{%25, %26, %27, %28}, %29, keep, 1, 1, %30", ASSAY_INPUTS)
  ASSAY_WGMMA_IF(4, 64, "{%33, %34, %35, %36}, %37, keep, 1, 1, %38", ASSAY_INPUTS)
#undef ASSAY_INPUTS
}

template <Narrow T, int Blocks>
__device__ __forceinline__ void wgmma(Accumulator* d, uint64_t a, uint64_t b, bool accumulate = true) {
  ASSAY_WGMMA_IF(1, 16, "%9, %10, keep, 1, 1, 0, 0", "l"(a), "l"(b))
  ASSAY_WGMMA_IF(2, 32, "%17, %18, keep, 1, 1, 0, 0", "l"(a), "l"(b))
  ASSAY_WGMMA_IF(3, 48, "%25, %26, keep, 1, 1, 0, 0", "l"(a), "l"(b))
  ASSAY_WGMMA_IF(4, 64, "%33, %34, keep, 1, 1, 0, 0", "l"(a), "l"(b))
}

// Adds 8 terms to 4 blocks, in tf32. Lane l gives its two rows of A at term l % 4, and then at term
// l % 4 + 4. B is the columns() of a tile that has 32 fp32 numbers in each row.
__device__ __forceinline__ void wgmma_tf32(Accumulator* d, const Fragment& a, uint64_t b, bool accumulate = true) {
  ASSAY_WGMMA(4, "64k8", "tf32", "{%33, %34, %35, %36}, %37, keep, 1, 1",
              "r"(a.quarter[0]), "r"(a.quarter[1]), "r"(a.quarter[2]), "r"(a.quarter[3]), "l"(b));
}
// clang-format on

}  // namespace assay::gpu::hopper
