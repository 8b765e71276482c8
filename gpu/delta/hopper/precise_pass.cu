#include "assay/gpu/delta/hopper/pass.cuh"

namespace assay::gpu::hopper {

cudaError_t launch_precise_outputs(const DeltaPrefill& arguments, const Schedule& schedule,
                                   cudaStream_t stream) {
  return launch_pass<Pass::outputs, true>(arguments, schedule, nullptr, stream);
}

}  // namespace assay::gpu::hopper
