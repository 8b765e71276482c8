// Gives every block of a cluster two numbers from each. The cluster's own barrier would also wait
// for all of a thread's traffic to global memory, which takes microseconds.
#pragma once

#include <cooperative_groups.h>

#include "assay/gpu/hopper/sync.cuh"

namespace assay::gpu::hopper {

// Lives in shared memory, and serves once. The whole cluster calls both functions.
template <int MostBlocks>
class ClusterExchange {
 public:
  // The earlier this comes, the less exchange() waits.
  __device__ void open() {
    if (threadIdx.x == 0) {
      arrived_.init(1);
      arrived_.arrive_expecting(cooperative_groups::this_cluster().num_blocks() * sizeof(float2));
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncwarp();
    __cluster_barrier_arrive_relaxed();
  }

  // A block's threads all give the same. The result is in the order of the blocks.
  __device__ const float2* exchange(float2 own) {
    const auto cluster = cooperative_groups::this_cluster();
    __cluster_barrier_wait();
    if (threadIdx.x < cluster.num_blocks()) {
      asm volatile(
          "{ .reg .b32 place, barrier;\n"
          "mapa.shared::cluster.u32 place, %0, %2;\n"
          "mapa.shared::cluster.u32 barrier, %1, %2;\n"
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [place], {%3, %4}, "
          "[barrier]; }" ::"r"(shared_address(&of_blocks_[cluster.block_rank()])),
          "r"(arrived_.address()), "r"(threadIdx.x), "f"(own.x), "f"(own.y)
          : "memory");
    }
    __syncwarp();
    arrived_.wait(0);
    return of_blocks_;
  }

 private:
  float2 of_blocks_[MostBlocks];
  MBarrier arrived_;
};

}  // namespace assay::gpu::hopper
