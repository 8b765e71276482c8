#include "assay/gpu/pace/prefill.h"

#include "assay/gpu/pace/kernels.h"
#include "assay/gpu/pace/layout.h"
#include "assay/gpu/stream/requirements.h"

namespace assay::gpu {
namespace {

// From the states in the workspace, and back to them.
DeltaPrefill unrounded(const PacePrefill& a) {
  DeltaPrefill pass;
  static_cast<DeltaInputs&>(pass) = a;
  const int64_t state = int64_t{a.key_dim} * a.value_dim;
  pass.final_state = {static_cast<float*>(a.workspace),
                      {a.value_heads * state, state, a.value_dim, 1}};
  pass.initial_state = pace::read_only(pass.final_state);
  pass.o = a.o;
  pass.workspace = a.workspace;
  pass.workspace_size = a.workspace_size;
  return pass;
}

}  // namespace

const char* why_unsupported(const PacePrefill& a) {
  if (const char* reason = why_malformed(a)) return reason;
  if (a.updates != 1) return "PACE has one update a token";
  if (const char* reason = pace::why_not_pool(a, pace::sizes_of(a))) return reason;
  if (a.format.axis != PaceAxis::key) return "the prefill kernel takes groups along the key axis";
  if (a.interval < 64 || a.interval % 64 != 0)
    return "the interval must be a positive multiple of 64";
  return a.tokens > 0 ? why_unsupported(unrounded(a), DeltaKernel::hopper) : nullptr;
}

size_t workspace_bytes(const PacePrefill& a) {
  if (why_unsupported(a) != nullptr) return 0;
  return sizeof(float) * a.sequences * a.value_heads * a.key_dim * a.value_dim;
}

cudaError_t launch(const PacePrefill& a, cudaStream_t stream) {
  const DeltaPrefill pass = unrounded(a);
  if (why_unsupported(a) != nullptr || !has_workspace(pass, workspace_bytes(a)))
    return cudaErrorInvalidValue;
  cudaError_t error = pace::launch_read_slots(a, pass.final_state, stream);
  if (error == cudaSuccess && a.tokens > 0)
    error = pace::launch_rounding_pass(pass, a.format, a.interval, stream);
  return error == cudaSuccess ? pace::launch_write_slots(a, pass.final_state, stream) : error;
}

}  // namespace assay::gpu
