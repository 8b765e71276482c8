// The chunked form on Hopper's tensor cores: the kernel's entry, and its launcher.
#include "assay/gpu/delta/prefill_hopper_prepare.cuh"
#include "assay/gpu/delta/prefill_hopper_state.cuh"
#include "assay/gpu/delta/prefill_kernels.h"
#include "assay/gpu/hopper/tensor_map.h"

namespace assay::gpu {
namespace hopper {
namespace {

// For each thread. Together the four groups use the whole register file.
constexpr int kStateRegisters = 176;
constexpr int kPrepareRegisters = 80;

template <class C>
__device__ void init_barriers(SharedMemory<C>& shared) {
  for (PhaseBarrier& barrier : shared.inputs_arrived) barrier.init(1);
  for (auto& barriers : shared.values_arrived) {
    for (PhaseBarrier& barrier : barriers) barrier.init(1);
  }
  for (PhaseBarrier& barrier : shared.prepared) barrier.init(1);
  for (PhaseBarrier& barrier : shared.consumed)
    barrier.init(shared.work.state_groups * kGroupThreads / 32);
  publish_shared_writes();
}

template <class C>
__global__ void __launch_bounds__(kBlockThreads, 1)
    delta_prefill_hopper(const __grid_constant__ Parameters parameters) {
  extern __shared__ __align__(1024) unsigned char memory[];
  auto& shared = *reinterpret_cast<SharedMemory<C>*>(memory);
  if (threadIdx.x == 0) {
    shared.work = Work(parameters.arguments);
    init_barriers(shared);
  }
  __syncthreads();

  const int warp = uniform(threadIdx.x / 32);
  const int group = warp / 4;
  if (group < kStateGroups) {
    grow_registers<kStateRegisters>();
    if (group < uniform(shared.work.state_groups))
      StateGroup<C>(parameters, shared, group, warp % 4).run();
  } else {
    shrink_registers<kPrepareRegisters>();
    PrepareGroup<C>(parameters, shared, group, warp % 4).run();
  }
}

template <class C>
cudaError_t launch_as(const DeltaPrefill& a, cudaStream_t stream) {
  // This also makes the context current, which encoding a map needs.
  const auto kernel = delta_prefill_hopper<C>;
  cudaError_t error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                           sizeof(SharedMemory<C>));
  const auto describe = [&](const HeadRows& tensor, int box_rows, CUtensorMap& map) {
    if (error == cudaSuccess) error = make_map(tensor, box_rows, map);
  };
  Parameters p{};
  p.arguments = a;
  const int64_t rows = a.tokens * a.updates;
  describe({a.q.data, a.q.stride, a.tokens, a.key_heads, a.key_dim}, C::kQueryRows, p.q);
  describe({a.k.data, a.k.stride, rows, a.key_heads, a.key_dim}, kChunkRows, p.k);
  describe({a.v.data, a.v.stride, rows, a.value_heads, a.value_dim}, kChunkRows, p.v);
  describe({a.o.data, a.o.stride, a.tokens, a.value_heads, a.value_dim}, kChunkRows / a.updates,
           p.o);
  if (error != cudaSuccess) return error;

  const int slabs = (a.value_dim + kBlockChannels - 1) / kBlockChannels;
  const auto blocks = static_cast<unsigned>(a.sequences * a.value_heads * slabs);
  kernel<<<blocks, kBlockThreads, sizeof(SharedMemory<C>), stream>>>(p);
  return cudaGetLastError();
}

template <class Element, int KeyDim>
cudaError_t launch_for_updates(const DeltaPrefill& a, cudaStream_t stream) {
  if (a.updates == 1) return launch_as<Config<Element, KeyDim, 64>>(a, stream);
  if (a.updates == 4) return launch_as<Config<Element, KeyDim, 16>>(a, stream);
  return launch_as<Config<Element, KeyDim, 32>>(a, stream);
}

template <class Element>
cudaError_t launch_for_keys(const DeltaPrefill& a, cudaStream_t stream) {
  return a.key_dim == 64 ? launch_for_updates<Element, 64>(a, stream)
                         : launch_for_updates<Element, 128>(a, stream);
}

}  // namespace
}  // namespace hopper

cudaError_t launch_hopper(const DeltaPrefill& a, cudaStream_t stream) {
  return a.type == FloatType::bf16 ? hopper::launch_for_keys<Bf16>(a, stream)
                                   : hopper::launch_for_keys<Fp16>(a, stream);
}

}  // namespace assay::gpu
