// The kernels behind the public headers. Their arguments have passed those headers' checks.
#pragma once

#include "assay/gpu/delta/backward.h"
#include "assay/gpu/delta/hopper/schedule.h"
#include "assay/gpu/delta/prefill.h"
#include "assay/gpu/stream/requirements.h"

namespace assay::gpu {

// What a backward pass keeps in its workspace. With e = v − Sᵀk and x = dSᵀk of each update:
struct BackwardBuffers {
  Strided<void, 3> e;  // [T·n, HV, V], in fp32 for the portable kernel.
  Strided<void, 3> x;  // The same.
  // Portable: of the normalised q and k, for each value head.
  Strided<void, 3> d_q;
  Strided<void, 3> d_k;
  // Hopper: [chunk slots, HV, V/16, K/16] Fragments of Sᵀ entering a chunk, and of dSᵀ leaving it.
  void* states;
  void* d_states;
  hopper::Schedule schedule;
  // Portable: [N, HV, K] rows of the final state, each times that of its gradient.
  float* closing;
};

// From the raw gates, to contiguous tensors.
cudaError_t launch_gates(const DeltaPrefill& arguments, float* g, float* beta, cudaStream_t stream);
cudaError_t launch_portable(const DeltaPrefill& arguments, cudaStream_t stream);
cudaError_t launch_portable(const DeltaBackward& arguments, const BackwardBuffers& buffers,
                            cudaStream_t stream);
// Makes d_q and d_k from the portable kernel's: sums over value heads, and goes back through
// `l2norm`.
cudaError_t launch_gather(const DeltaBackward& arguments, const BackwardBuffers& buffers,
                          cudaStream_t stream);

namespace hopper {

// How many columns of the state one block carries. Two groups' states fill the registers.
__host__ __device__ constexpr int block_columns(int key_dim, bool precise) {
  return key_dim <= 128 && !precise ? 128 : 64;
}

// The backward pass numbers a sequence's chunks from here. That leaves gaps, but takes no scan.
__host__ __device__ constexpr int64_t first_chunk_slot(int64_t sequence, int64_t first_token,
                                                       int updates) {
  return first_token / (kChunkRows / updates) + sequence;
}

// The first three launch nothing where the schedule has no use for them.
cudaError_t launch_plan(const DeltaInputs& arguments, const Schedule& schedule,
                        cudaStream_t stream);
cudaError_t launch_links(const DeltaPrefill& arguments, const Schedule& schedule,
                         cudaStream_t stream);
cudaError_t launch_chain(const DeltaInputs& arguments, const Schedule& schedule,
                         cudaStream_t stream);
cudaError_t launch_outputs(const DeltaPrefill& arguments, const Schedule& schedule,
                           cudaStream_t stream);
cudaError_t launch_precise_outputs(const DeltaPrefill& arguments, const Schedule& schedule,
                                   cudaStream_t stream);

// Forwards for e and the states, and backwards for x and the states' gradients.
cudaError_t launch_sweeps(const DeltaBackward& arguments, const BackwardBuffers& buffers,
                          cudaStream_t stream);
// Every chunk on its own.
cudaError_t launch_gradients(const DeltaBackward& arguments, const BackwardBuffers& buffers,
                             cudaStream_t stream);

}  // namespace hopper
}  // namespace assay::gpu
