#include "assay/gpu/delta/prefill.h"

#include "assay/gpu/delta/hopper/planner.h"
#include "assay/gpu/delta/kernels.h"

namespace assay::gpu {
namespace {

bool runs_on_hopper(const DeltaPrefill& a, DeltaKernel kernel) {
  return kernel != DeltaKernel::portable && why_unsupported(a, DeltaKernel::hopper) == nullptr;
}

// What a call keeps in its workspace.
struct Buffers {
  Buffers(const DeltaPrefill& a, bool on_hopper, void* memory) {
    WorkspaceCursor workspace(memory);
    if (a.raw.a.data != nullptr) {
      g = workspace.take<float>(a.tokens * a.value_heads);
      beta = workspace.take<float>(a.tokens * a.updates * a.value_heads);
    }
    if (on_hopper) schedule = hopper::Planner(a, multiprocessors()).schedule_in(workspace);
    bytes = workspace.used();
  }

  float* g = nullptr;
  float* beta = nullptr;
  hopper::Schedule schedule{};
  size_t bytes = 0;
};

cudaError_t launch_on_hopper(const DeltaPrefill& a, const hopper::Schedule& schedule,
                             cudaStream_t stream) {
  cudaError_t error = hopper::launch_plan(a, schedule, stream);
  if (error == cudaSuccess) error = hopper::launch_links(a, schedule, stream);
  if (error == cudaSuccess) error = hopper::launch_chain(a, schedule, stream);
  if (error != cudaSuccess) return error;
  return (a.precise ? hopper::launch_precise_outputs : hopper::launch_outputs)(a, schedule, stream);
}

}  // namespace

const char* why_unsupported(const DeltaPrefill& arguments, DeltaKernel kernel) {
  if (const char* reason = why_malformed(arguments, arguments.raw)) return reason;
  if (arguments.tokens > 0 && arguments.o.data == nullptr) return "o must not be null";
  if (kernel != DeltaKernel::hopper) return why_not_portable();
  if (arguments.precise && arguments.key_dim > 128)
    return "the Hopper kernel is precise for K up to 128";
  return why_not_hopper(arguments, can_map(like_o(arguments, arguments.o)));
}

size_t workspace_bytes(const DeltaPrefill& arguments, DeltaKernel kernel) {
  return Buffers(arguments, runs_on_hopper(arguments, kernel), nullptr).bytes;
}

cudaError_t launch(const DeltaPrefill& arguments, cudaStream_t stream, DeltaKernel kernel) {
  if (why_unsupported(arguments, kernel) != nullptr) return cudaErrorInvalidValue;
  const bool on_hopper = runs_on_hopper(arguments, kernel);
  const Buffers buffers(arguments, on_hopper, arguments.workspace);
  if (!has_workspace(arguments, buffers.bytes)) return cudaErrorInvalidValue;
  DeltaPrefill plain = arguments;
  if (buffers.g != nullptr && arguments.tokens > 0) {
    if (const cudaError_t error = launch_gates(arguments, buffers.g, buffers.beta, stream))
      return error;
    plain.g = {buffers.g, {plain.value_heads, 1}};
    plain.beta = {buffers.beta, {plain.value_heads, 1}};
    plain.beta_type = FloatType::fp32;
  }
  return on_hopper ? launch_on_hopper(plain, buffers.schedule, stream)
                   : launch_portable(plain, stream);
}

}  // namespace assay::gpu
