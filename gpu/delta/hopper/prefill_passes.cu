#include "assay/gpu/delta/hopper/pass.cuh"

namespace assay::gpu::hopper {

cudaError_t launch_links(const DeltaPrefill& arguments, const Schedule& schedule,
                         cudaStream_t stream) {
  if (schedule.capacity.links == 0) return cudaSuccess;
  return launch_pass<Pass::links>(arguments, schedule, nullptr, stream);
}

cudaError_t launch_outputs(const DeltaPrefill& arguments, const Schedule& schedule,
                           cudaStream_t stream) {
  return launch_pass<Pass::outputs>(arguments, schedule, nullptr, stream);
}

}  // namespace assay::gpu::hopper
