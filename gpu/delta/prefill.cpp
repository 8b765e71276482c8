#include "assay/gpu/delta/prefill.h"

#include "assay/gpu/delta/hopper/prefill_launches.h"
#include "assay/gpu/delta/kernels.h"

namespace assay::gpu {
namespace {

bool runs_on_hopper(const DeltaPrefill& a, DeltaKernel kernel) {
  return kernel != DeltaKernel::portable && why_unsupported(a, DeltaKernel::hopper) == nullptr;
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
  return hopper::Launches(arguments, multiprocessors()).workspace_bytes();
}

cudaError_t launch(const DeltaPrefill& arguments, cudaStream_t stream, DeltaKernel kernel) {
  if (why_unsupported(arguments, kernel) != nullptr) return cudaErrorInvalidValue;
  if (!runs_on_hopper(arguments, kernel)) return launch_portable(arguments, stream);
  const hopper::Launches launches(arguments, multiprocessors());
  return has_workspace(arguments, launches.workspace_bytes()) ? launches.enqueue(stream)
                                                              : cudaErrorInvalidValue;
}

}  // namespace assay::gpu
