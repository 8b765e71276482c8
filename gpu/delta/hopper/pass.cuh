// A pass along sequences on Hopper's tensor cores: the kernel's entry, and its launcher.
#pragma once

#include "assay/gpu/delta/hopper/adjoint.cuh"
#include "assay/gpu/delta/hopper/choose.cuh"
#include "assay/gpu/delta/hopper/forward.cuh"
#include "assay/gpu/delta/hopper/prepare.cuh"
#include "assay/gpu/hopper/launch.cuh"

namespace assay::gpu::hopper {

template <class C>
__device__ void set_up(const Parameters& parameters, SharedMemory<C>& shared) {
  for (MBarrier& barrier : shared.inputs_arrived) barrier.init(1);
  for (auto& barriers : shared.values_arrived) {
    for (MBarrier& barrier : barriers) barrier.init(1);
  }
  // Every thread arrives for itself. One for all would do, but racecheck cannot follow that.
  for (MBarrier& barrier : shared.prepared) barrier.init(kGroupThreads);
  // The other threads wait for this one.
  wait_for_previous_kernel();
  const WorkFinder finder(parameters.arguments, parameters.schedule,
                          C::kStateGroups * kTileColumns);
  shared.work = C::kPass == Pass::links ? finder.links() : finder.outputs();
  if (C::kPass == Pass::adjoint) shared.work.reverse();
  for (MBarrier& barrier : shared.consumed) barrier.init(max(shared.work.columns * 2, 1));
  fence_async_proxy();
}

// `between` may change the state after each chunk of a pass that goes forwards.
template <class C, class... Between>
__global__ void __launch_bounds__(C::kThreads, 1)
    delta_pass(const __grid_constant__ Parameters parameters, Between... between) {
  extern __shared__ __align__(1024) unsigned char memory[];
  auto& shared = *reinterpret_cast<SharedMemory<C>*>(memory);
  if (C::kPass == Pass::links) let_next_kernel_start();
  if (threadIdx.x == 0) set_up(parameters, shared);
  __syncthreads();
  const int state_groups = uniform(shared.work.columns / kTileColumns);
  if (state_groups == 0) return;

  const int warp = uniform(threadIdx.x / 32);
  const int group = warp / 4;
  if (group < C::kStateGroups) {
    grow_registers<C::kStateRegisters>();
    if (group >= state_groups) return;
    if constexpr (C::kPass == Pass::adjoint) {
      run_adjoint(parameters, shared, group, warp % 4);
    } else {
      run_forwards(parameters, shared, group, warp % 4, between...);
    }
  } else {
    shrink_registers<C::kPrepareRegisters>();
    PrepareGroup<C>(parameters, shared, group, warp % 4).run();
  }
}

// `p` lacks only its maps.
template <class C, class... Between>
cudaError_t launch_as(Parameters p, int blocks, cudaStream_t stream, const Between&... between) {
  const DeltaPrefill& a = p.arguments;
  void (*const kernel)(Parameters, Between...) = delta_pass<C, Between...>;
  MapMaker maps(kernel, sizeof(SharedMemory<C>));
  const int chunk_tokens = kChunkRows / a.updates;
  maps.make(like_q(a, a.q), C::kQueryRows, p.q);
  maps.make(like_k(a, a.k), kChunkRows, p.k);
  if (C::kPass == Pass::adjoint) {
    maps.make(like_o(a, a.v), C::kQueryRows, p.v);
  } else {
    maps.make(like_v(a, a.v), kChunkRows, p.v);
  }
  if (C::kPass == Pass::outputs) {
    maps.make(like_o(a, a.o), chunk_tokens, p.o);
  } else if (C::kPass != Pass::links) {
    maps.make(like_v(a, a.o), chunk_tokens * a.updates, p.o);
  }
  if (maps.error() != cudaSuccess) return maps.error();
  const bool follows_plan = p.schedule.pieces != nullptr;
  return launch_overlapped(
      kernel, {blocks, C::kThreads, sizeof(SharedMemory<C>), stream, follows_plan}, p, between...);
}

// The host does not know how many pieces a plan makes. Blocks past the last end at once.
template <Pass Which, bool Precise = false>
cudaError_t launch_pass(const DeltaPrefill& a, const Schedule& schedule, void* checkpoints,
                        int blocks, cudaStream_t stream) {
  Parameters p{};
  p.arguments = a;
  p.schedule = schedule;
  p.checkpoints = static_cast<Fragment*>(checkpoints);
  return with_sizes<has_queries(Which), Precise ? 128 : 256>(a, [&](auto element, auto key_dim,
                                                                    auto query_rows) {
    return launch_as<Config<Which, decltype(element), key_dim.value, query_rows.value, Precise>>(
        p, blocks, stream);
  });
}

}  // namespace assay::gpu::hopper
