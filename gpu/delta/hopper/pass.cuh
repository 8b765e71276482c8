// A pass along sequences on Hopper's tensor cores: the kernel's entry, and its launcher.
#pragma once

#include <algorithm>

#include "assay/gpu/delta/hopper/adjoint.cuh"
#include "assay/gpu/delta/hopper/choose.cuh"
#include "assay/gpu/delta/hopper/forward.cuh"
#include "assay/gpu/delta/hopper/prepare.cuh"
#include "assay/gpu/hopper/launch.cuh"

namespace assay::gpu::hopper {

// By the first two threads. The others wait for them.
template <class C>
__device__ void find_work(const Parameters& parameters, SharedMemory<C>& shared) {
  wait_for_previous_kernel();
  WorkFinder<C::kPass == Pass::adjoint> finder(parameters.arguments, parameters.schedule,
                                               C::kStateGroups * kTileColumns);
  const int multiprocessors = parameters.multiprocessors;
  Work& work = threadIdx.x == 0 ? shared.work : shared.successor;
  if (finds_links<C::kPass>(parameters)) {
    work = threadIdx.x == 0 ? finder.in_links() : Work{};
  } else {
    work = finder.in_pieces(blockIdx.x + threadIdx.x * multiprocessors, multiprocessors);
  }
  if (threadIdx.x > 0) return;
  for (MBarrier& barrier : shared.consumed) barrier.init(max(work.columns * 2, 1));
  fence_async_proxy();
}

// By one thread, meanwhile.
template <class C>
__device__ void set_up(const Parameters& parameters, SharedMemory<C>& shared) {
  prefetch_map(parameters.k);
  prefetch_map(parameters.v);
  if (C::kHasQueries) prefetch_map(parameters.q);
  for (MBarrier& barrier : shared.inputs_arrived) barrier.init(1);
  for (auto& barriers : shared.values_arrived) {
    for (MBarrier& barrier : barriers) barrier.init(1);
  }
  // Every thread arrives for itself. One for all would do, but racecheck cannot follow that.
  for (MBarrier& barrier : shared.prepared) barrier.init(kGroupThreads);
  fence_async_proxy();
}

// `between` may change the state after each chunk of a pass that goes forwards.
template <class C, class... Between>
__global__ void __launch_bounds__(C::kThreads, 1)
    delta_pass(const __grid_constant__ Parameters parameters, Between... between) {
  auto& shared = dynamic_shared_memory<SharedMemory<C>>();
  if (finds_links<C::kPass>(parameters)) let_next_kernel_start();
  if (threadIdx.x < 2) find_work(parameters, shared);
  if (threadIdx.x == 32) set_up(parameters, shared);
  __syncthreads();
  if (finds_links<C::kPass>(parameters))
    skip_forgotten_chunks<typename C::Element, C::kKeyTiles * kTileColumns>(
        parameters.arguments, shared.work, shared.gate_sums);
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

// The host does not know how many pieces a plan makes. Blocks past the last end at once.
template <class C>
int most_blocks(const Parameters& p) {
  const DeltaPrefill& a = p.arguments;
  const Capacity& capacity = p.schedule.capacity;
  if (C::kPass == Pass::links)
    return capacity.links * (capacity.output_blocks + capacity.matrix_blocks);
  if (finds_links<C::kPass>(p)) return capacity.links * capacity.output_blocks;
  const int heads = (static_cast<int>(a.sequences) + capacity.links) * a.value_heads;
  const int tiles = a.value_dim / kTileColumns;
  return std::max(heads * static_cast<int>(divide_up(tiles, C::kStateGroups)),
                  std::min(heads * tiles, p.multiprocessors));
}

// `p` lacks only its maps, and the count of multiprocessors.
template <class C, class... Between>
cudaError_t launch_as(Parameters p, cudaStream_t stream, const Between&... between) {
  static_assert(sizeof(SharedMemory<C>) <= 227 << 10);
  p.multiprocessors = multiprocessors();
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
      kernel, {most_blocks<C>(p), C::kThreads, sizeof(SharedMemory<C>), stream, follows_plan}, p,
      between...);
}

template <Pass Which, bool Precise = false>
cudaError_t launch_pass(const DeltaPrefill& a, const Schedule& schedule, void* checkpoints,
                        cudaStream_t stream) {
  Parameters p{};
  p.arguments = a;
  p.schedule = schedule;
  p.checkpoints = static_cast<Fragment*>(checkpoints);
  return with_sizes<has_queries(Which), Precise ? 128 : 256>(a, [&](auto element, auto key_dim,
                                                                    auto query_rows) {
    return launch_as<Config<Which, decltype(element), key_dim.value, query_rows.value, Precise>>(
        p, stream);
  });
}

}  // namespace assay::gpu::hopper
