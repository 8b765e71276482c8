#include "assay/gpu/delta/hopper/pass.cuh"

namespace assay::gpu::hopper {

cudaError_t launch_precise_outputs(const DeltaPrefill& arguments, const Capacity& capacity,
                                   const Schedule& schedule, cudaStream_t stream) {
  const int blocks = static_cast<int>(arguments.sequences) * capacity.output_blocks;
  return launch_pass<Pass::outputs, true>(arguments, schedule, nullptr, blocks, stream);
}

}  // namespace assay::gpu::hopper
