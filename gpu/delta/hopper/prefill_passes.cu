#include "assay/gpu/delta/hopper/pass.cuh"

namespace assay::gpu::hopper {

cudaError_t launch_links(const DeltaPrefill& arguments, const Capacity& capacity,
                         const Schedule& schedule, cudaStream_t stream) {
  const int blocks = capacity.links * (capacity.output_blocks + capacity.matrix_blocks);
  return launch_pass<Pass::links>(arguments, schedule, nullptr, blocks, stream);
}

cudaError_t launch_outputs(const DeltaPrefill& arguments, const Capacity& capacity,
                           const Schedule& schedule, cudaStream_t stream) {
  const int blocks =
      (static_cast<int>(arguments.sequences) + capacity.links) * capacity.output_blocks;
  return launch_pass<Pass::outputs>(arguments, schedule, nullptr, blocks, stream);
}

}  // namespace assay::gpu::hopper
