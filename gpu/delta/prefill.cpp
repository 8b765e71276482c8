#include "assay/gpu/delta/prefill.h"

#include "assay/gpu/delta/hopper/planner.h"
#include "assay/gpu/delta/kernels.h"

namespace assay::gpu {
namespace {

bool runs_on_hopper(const DeltaPrefill& a, DeltaKernel kernel) {
  return kernel != DeltaKernel::portable && why_unsupported(a, DeltaKernel::hopper) == nullptr;
}

cudaError_t launch_on_hopper(const DeltaPrefill& a, cudaStream_t stream) {
  WorkspaceCursor workspace(a.workspace);
  const hopper::Schedule schedule = hopper::Planner(a, multiprocessors()).schedule_in(workspace);
  if (!has_workspace(a, workspace.used())) return cudaErrorInvalidValue;
  cudaError_t error = hopper::launch_plan(a, schedule, stream);
  if (error == cudaSuccess) error = hopper::launch_links(a, schedule, stream);
  if (error == cudaSuccess) error = hopper::launch_chain(a, schedule, stream);
  if (error != cudaSuccess) return error;
  return (a.precise ? hopper::launch_precise_outputs : hopper::launch_outputs)(a, schedule, stream);
}

}  // namespace

const char* why_unsupported(const DeltaPrefill& arguments, DeltaKernel kernel) {
  if (const char* reason = why_malformed(arguments)) return reason;
  if (arguments.tokens > 0 && arguments.o.data == nullptr) return "o must not be null";
  if (kernel != DeltaKernel::hopper) return why_not_portable();
  if (arguments.precise && arguments.key_dim > 128)
    return "the Hopper kernel is precise for K up to 128";
  return why_not_hopper(arguments, can_map(like_o(arguments, arguments.o)));
}

size_t workspace_bytes(const DeltaPrefill& arguments, DeltaKernel kernel) {
  if (!runs_on_hopper(arguments, kernel)) return 0;
  WorkspaceCursor workspace(nullptr);
  hopper::Planner(arguments, multiprocessors()).schedule_in(workspace);
  return workspace.used();
}

cudaError_t launch(const DeltaPrefill& arguments, cudaStream_t stream, DeltaKernel kernel) {
  if (why_unsupported(arguments, kernel) != nullptr) return cudaErrorInvalidValue;
  return runs_on_hopper(arguments, kernel) ? launch_on_hopper(arguments, stream)
                                           : launch_portable(arguments, stream);
}

}  // namespace assay::gpu
