// Both sweeps are passes of the forward kernel's pipeline, with other tensors in its places.
#include "assay/gpu/delta/hopper/pass.cuh"

namespace assay::gpu::hopper {

cudaError_t launch_sweeps(const DeltaBackward& arguments, const BackwardBuffers& buffers,
                          cudaStream_t stream) {
  const int blocks =
      static_cast<int>(arguments.sequences * arguments.value_heads *
                       divide_up(arguments.value_dim, block_columns(arguments.key_dim, false)));
  DeltaPrefill a;
  static_cast<DeltaSequences&>(a) = arguments;
  a.o = buffers.e;
  const cudaError_t error = launch_pass<Pass::checkpoints>(a, {}, buffers.states, blocks, stream);
  if (error != cudaSuccess) return error;
  a.v = arguments.d_o;
  a.o = buffers.x;
  a.initial_state = arguments.d_final_state;
  a.final_state = arguments.d_initial_state;
  return launch_pass<Pass::adjoint>(a, {}, buffers.d_states, blocks, stream);
}

}  // namespace assay::gpu::hopper
