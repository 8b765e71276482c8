// Barriers, fences and the sharing out of registers.
#pragma once

#include <cstdint>

namespace assay::gpu::hopper {

inline constexpr int kGroupThreads = 128;  // A warpgroup.

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// For a kernel with no clusters. Without the block's rank in its top byte, the address is a
// constant.
template <class T>
__device__ __forceinline__ T& dynamic_shared_memory() {
  extern __shared__ __align__(1024) unsigned char dynamic_bytes[];
  return *static_cast<T*>(__cvta_shared_to_generic(shared_address(dynamic_bytes) & 0xffffff));
}

// Lives in shared memory. Phase p ends when its arrivals, and any bytes it expects, have come.
class MBarrier {
 public:
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }
  // Only the parity counts, so the barrier must not be more than one phase ahead.
  __device__ void wait(int phase) {
    asm volatile(
        "{\n"
        ".reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again;\n"
        "}" ::"r"(address()),
        "r"(phase & 1)
        : "memory");
  }
  __device__ uint32_t address() const { return shared_address(&state_); }

 private:
  uint64_t state_;
};

// True in one lane of the warp, always the same. All lanes must ask.
__device__ __forceinline__ bool is_elected() {
  uint32_t elected;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.b32 %0, 1, 0, one; }"
               : "=r"(elected));
  return elected != 0;
}

// Tells the compiler that a warp's lanes agree on `value`, which then needs no register of theirs.
__device__ __forceinline__ int uniform(int value) { return __shfl_sync(0xffffffff, value, 0); }

// Among the threads of warpgroup `group` of the block.
__device__ __forceinline__ void sync_group(int group) {
  asm volatile("bar.sync %0, %1;" ::"r"(group + 1), "n"(kGroupThreads) : "memory");
}

// A block's two groups take turns at something. Group 1 begins by passing the turn.
__device__ __forceinline__ void wait_for_turn(int group) {
  asm volatile("bar.sync %0, %1;" ::"r"(group + 3), "n"(2 * kGroupThreads) : "memory");
}
__device__ __forceinline__ void pass_turn(int group) {
  asm volatile("bar.arrive %0, %1;" ::"r"((group ^ 1) + 3), "n"(2 * kGroupThreads) : "memory");
}

// Lets tensor cores and TMA see writes to shared memory: this thread's after a barrier, and those
// that a barrier has shown it.
__device__ __forceinline__ void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

template <int Count>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

}  // namespace assay::gpu::hopper
