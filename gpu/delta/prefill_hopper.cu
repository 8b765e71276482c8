// The chunked form on Hopper's tensor cores: the kernel's entry, and its launcher.
#include "assay/gpu/delta/prefill_hopper_prepare.cuh"
#include "assay/gpu/delta/prefill_hopper_state.cuh"
#include "assay/gpu/delta/prefill_kernels.h"
#include "assay/gpu/hopper/launch.cuh"
#include "assay/gpu/hopper/tensor_map.h"

namespace assay::gpu::hopper {
namespace {

template <class C>
__device__ void set_up(const Parameters& parameters, SharedMemory<C>& shared) {
  for (PhaseBarrier& barrier : shared.inputs_arrived) barrier.init(1);
  for (auto& barriers : shared.values_arrived) {
    for (PhaseBarrier& barrier : barriers) barrier.init(1);
  }
  // Every thread arrives for itself. One for all would do, but racecheck cannot follow that.
  for (PhaseBarrier& barrier : shared.prepared) barrier.init(kGroupThreads);
  // The other threads wait for this one.
  wait_for_previous_kernel();
  const WorkFinder finder(parameters.arguments, parameters.schedule);
  shared.work = C::kHasOutputs ? finder.outputs() : finder.links();
  for (PhaseBarrier& barrier : shared.consumed) barrier.init(max(shared.work.columns * 2, 1));
  publish_shared_writes();
}

template <class C>
__global__ void __launch_bounds__(C::kThreads, 1)
    delta_prefill_hopper(const __grid_constant__ Parameters parameters) {
  extern __shared__ __align__(1024) unsigned char memory[];
  auto& shared = *reinterpret_cast<SharedMemory<C>*>(memory);
  if (!C::kHasOutputs) let_next_kernel_start();
  if (threadIdx.x == 0) set_up(parameters, shared);
  __syncthreads();
  const int state_groups = uniform(shared.work.columns / kTileColumns);
  if (state_groups == 0) return;

  const int warp = uniform(threadIdx.x / 32);
  const int group = warp / 4;
  if (group < C::kStateGroups) {
    grow_registers<C::kStateRegisters>();
    if (group < state_groups) StateGroup<C>(parameters, shared, group, warp % 4).run();
  } else {
    shrink_registers<C::kPrepareRegisters>();
    PrepareGroup<C>(parameters, shared, group, warp % 4).run();
  }
}

struct PassLaunch {
  Pass pass;
  const DeltaPrefill& arguments;
  const Capacity& capacity;
  const Schedule& schedule;
  cudaStream_t stream;
};

template <class C>
cudaError_t launch_as(const PassLaunch& launch) {
  const DeltaPrefill& a = launch.arguments;
  // This also makes the context current, which encoding a map needs.
  const auto kernel = delta_prefill_hopper<C>;
  cudaError_t error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                           sizeof(SharedMemory<C>));
  const auto describe = [&](const HeadRows& tensor, int box_rows, CUtensorMap& map) {
    if (error == cudaSuccess) error = make_map(tensor, box_rows, map);
  };
  Parameters p{};
  p.arguments = a;
  p.schedule = launch.schedule;
  const int64_t rows = a.tokens * a.updates;
  describe({a.q.data, a.q.stride, a.tokens, a.key_heads, a.key_dim}, C::kQueryRows, p.q);
  describe({a.k.data, a.k.stride, rows, a.key_heads, a.key_dim}, kChunkRows, p.k);
  describe({a.v.data, a.v.stride, rows, a.value_heads, a.value_dim}, kChunkRows, p.v);
  describe({a.o.data, a.o.stride, a.tokens, a.value_heads, a.value_dim}, kChunkRows / a.updates,
           p.o);
  if (error != cudaSuccess) return error;

  // The host does not know how many pieces the plan makes. Blocks past the last end at once.
  const Capacity& most = launch.capacity;
  const int blocks = C::kHasOutputs
                         ? (static_cast<int>(a.sequences) + most.links) * most.output_blocks
                         : most.links * (most.output_blocks + most.matrix_blocks);
  const bool follows_plan = launch.schedule.pieces != nullptr;
  return launch_overlapped(
      kernel, {blocks, C::kThreads, sizeof(SharedMemory<C>), launch.stream, follows_plan}, p);
}

template <class Element, int KeyDim>
cudaError_t launch_for_queries(const PassLaunch& launch) {
  if (launch.pass == Pass::links) return launch_as<Config<Element, KeyDim, kNoQueries>>(launch);
  if (launch.arguments.updates == 1) return launch_as<Config<Element, KeyDim, 64>>(launch);
  if (launch.arguments.updates == 4) return launch_as<Config<Element, KeyDim, 16>>(launch);
  return launch_as<Config<Element, KeyDim, 32>>(launch);
}

template <class Element>
cudaError_t launch_for_keys(const PassLaunch& launch) {
  if (launch.arguments.key_dim == 64) return launch_for_queries<Element, 64>(launch);
  if (launch.arguments.key_dim == 128) return launch_for_queries<Element, 128>(launch);
  return launch_for_queries<Element, 256>(launch);
}

}  // namespace

cudaError_t launch_pass(Pass pass, const DeltaPrefill& arguments, const Capacity& capacity,
                        const Schedule& schedule, cudaStream_t stream) {
  const PassLaunch launch{pass, arguments, capacity, schedule, stream};
  return arguments.type == FloatType::bf16 ? launch_for_keys<Bf16>(launch)
                                           : launch_for_keys<Fp16>(launch);
}

}  // namespace assay::gpu::hopper
