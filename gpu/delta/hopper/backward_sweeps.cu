// Both sweeps are passes of the forward kernel's pipeline, with other tensors in its places.
#include "assay/gpu/delta/hopper/pass.cuh"

namespace assay::gpu::hopper {

cudaError_t launch_sweeps(const DeltaBackward& arguments, const BackwardBuffers& buffers,
                          cudaStream_t stream) {
  const Schedule& schedule = buffers.schedule;
  DeltaPrefill forward;
  static_cast<DeltaSequences&>(forward) = arguments;
  forward.o = buffers.e;
  DeltaPrefill adjoint = forward;
  adjoint.v = arguments.d_o;
  adjoint.o = buffers.x;
  adjoint.initial_state = arguments.d_final_state;
  adjoint.final_state = arguments.d_initial_state;

  cudaError_t error = launch_plan(forward, schedule, stream);
  if (error == cudaSuccess) error = launch_links(forward, schedule, stream);
  if (error == cudaSuccess && schedule.capacity.links > 0)
    error = launch_pass<Pass::adjoint>(adjoint, schedule, nullptr, stream);
  if (error == cudaSuccess) error = launch_chain(forward, schedule, stream);
  if (error == cudaSuccess)
    error = launch_pass<Pass::checkpoints>(forward, schedule, buffers.states, stream);
  if (error != cudaSuccess) return error;
  return launch_pass<Pass::adjoint>(adjoint, schedule, buffers.d_states, stream);
}

}  // namespace assay::gpu::hopper
