// Between fp32 states and packed ones, alone or in a pool. A block takes one head.
#include "assay/gpu/pace/kernels.h"
#include "assay/gpu/pace/plain_state.cuh"
#include "assay/gpu/pace/states.h"

namespace assay::gpu {
namespace pace {
namespace {

constexpr int kThreads = 256;
// A head of 128 × 128 is then one round, and no load waits behind the block's own stores.
constexpr int kUnpackThreads = 512;
constexpr int kRuns = kLongestLine / kRunLength;

__device__ std::byte* row_of(const PackedRows& rows, int64_t index) {
  return static_cast<std::byte*>(rows.data) + index * rows.stride;
}

__device__ void pack_head(PackedHead head, const Strided<const float, 4>& states, PaceAxis axis) {
  __shared__ GroupStage stage;
  const PlainHead plain(states, block_sequence(), blockIdx.x, axis);
  head.store(stage, [&](const ChunkPlace& chunk) { return plain.load(chunk); });
}

__global__ void __launch_bounds__(kThreads, 4)
    pace_pack(const __grid_constant__ PacePack a, const __grid_constant__ StateLayout layout) {
  const HeadPlace place(layout, blockIdx.x);
  if (block_sequence() >= a.sequences || !place.fits) return;
  pack_head({layout, row_of(a.packed, block_sequence()) + place.offset, place.bits}, a.states,
            layout.format.axis);
}

__global__ void __launch_bounds__(kUnpackThreads)
    pace_unpack(const __grid_constant__ PaceUnpack a, const __grid_constant__ StateLayout layout) {
  const HeadPlace place(layout, blockIdx.x);
  if (block_sequence() >= a.sequences || !place.fits) return;
  const PackedHead packed(layout, row_of(a.packed, block_sequence()) + place.offset, place.bits);
  const PlainHead plain(a.states, block_sequence(), blockIdx.x, layout.format.axis);
  PackedHead::for_each_chunk(
      layout, [&](const ChunkPlace& chunk) { plain.store(chunk, packed.load(chunk)); });
}

struct PoolParameters {
  PacePrefill a;
  SlotLayout layout;
  Strided<float, 4> states;
};

__device__ HeadParts block_parts(const PoolParameters& p) {
  return parts_of(p.layout, p.a.pool, load_index(p.a.slots, p.a.slots_type, block_sequence()),
                  HeadPlace(p.layout.states, blockIdx.x), blockIdx.x,
                  blockIdx.x / p.layout.heads_per_key);
}

__global__ void __launch_bounds__(kThreads)
    pace_read_slots(const __grid_constant__ PoolParameters p) {
  extern __shared__ __align__(16) float staging[];
  const int64_t sequence = block_sequence();
  if (sequence >= p.a.sequences) return;
  const StateLayout& layout = p.layout.states;
  const PlainHead plain(p.states, sequence, blockIdx.x, layout.format.axis);
  const HeadParts parts = block_parts(p);
  if (parts.state == nullptr || (p.a.fresh != nullptr && p.a.fresh[sequence])) {
    PackedHead::for_each_chunk(layout, [&](const ChunkPlace& chunk) { plain.store(chunk, {}); });
    return;
  }
  const HeadBuffer<kRuns> buffer(p.layout, parts);
  const StagedUpdates staged(layout, staging);
  const int held = buffer.held(p.layout.period);
  for (int i = threadIdx.x / 32; i < held; i += kThreads / 32)
    staged.set(i, buffer.keys.load(i), buffer.values.load(i), buffer.factor(i, held, 0));
  __syncthreads();
  const PackedHead packed(layout, parts.state, parts.bits);
  PackedHead::for_each_chunk(layout, [&](const ChunkPlace& chunk) {
    plain.store(chunk, staged.added_to(packed.load(chunk, expf(buffer.gate(held))), chunk, held));
  });
}

__global__ void __launch_bounds__(kThreads)
    pace_write_slots(const __grid_constant__ PoolParameters p) {
  const HeadParts parts = block_sequence() < p.a.sequences ? block_parts(p) : HeadParts{};
  if (parts.state == nullptr) return;
  pack_head({p.layout.states, parts.state, parts.bits}, read_only(p.states),
            p.layout.states.format.axis);
  if (threadIdx.x == 0) HeadBuffer<kRuns>(p.layout, parts).stored_count() = 0;
}

PaceSizes sizes_of(const PaceStates& a) { return {1, a.heads, 0, a.key_dim, a.value_dim}; }

template <class Arguments>
const char* why_not_packing(const Arguments& a) {
  if (a.sequences < 0 || a.packed.rows != a.sequences)
    return "there must be one packed row for each sequence";
  if (a.sequences > 0 && a.states.data == nullptr) return "the states must not be null";
  return why_not_packed(a.format, sizes_of(a), a.packed);
}

template <class Arguments>
cudaError_t launch_packing(void (*kernel)(Arguments, StateLayout), const Arguments& a, int threads,
                           cudaStream_t stream) {
  if (why_not_packing(a) != nullptr) return cudaErrorInvalidValue;
  if (a.sequences == 0) return cudaSuccess;
  kernel<<<grid_of(a.heads, a.sequences), threads, 0, stream>>>(
      a, StateLayout(a.format, sizes_of(a), a.packed.bytes));
  return cudaGetLastError();
}

}  // namespace

cudaError_t launch_read_slots(const PacePrefill& a, const Strided<float, 4>& states,
                              cudaStream_t stream) {
  const PoolParameters p{a, SlotLayout(a, sizes_of(a)), states};
  const size_t bytes = StagedUpdates::bytes(p.layout);
  if (const cudaError_t error = allow_shared_bytes(pace_read_slots, bytes)) return error;
  pace_read_slots<<<grid_of(a.value_heads, a.sequences), kThreads, bytes, stream>>>(p);
  return cudaGetLastError();
}

cudaError_t launch_write_slots(const PacePrefill& a, const Strided<float, 4>& states,
                               cudaStream_t stream) {
  pace_write_slots<<<grid_of(a.value_heads, a.sequences), kThreads, 0, stream>>>(
      PoolParameters{a, SlotLayout(a, sizes_of(a)), states});
  return cudaGetLastError();
}

}  // namespace pace

const char* why_unsupported(const PacePack& a) { return pace::why_not_packing(a); }
const char* why_unsupported(const PaceUnpack& a) { return pace::why_not_packing(a); }

cudaError_t launch(const PacePack& a, cudaStream_t stream) {
  return pace::launch_packing(pace::pace_pack, a, pace::kThreads, stream);
}
cudaError_t launch(const PaceUnpack& a, cudaStream_t stream) {
  return pace::launch_packing(pace::pace_unpack, a, pace::kUnpackThreads, stream);
}

}  // namespace assay::gpu
