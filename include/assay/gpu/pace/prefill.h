// pace.prefill on the GPU: the Hopper kernel of delta.prefill, which rounds the state as it goes.
#pragma once

#include "assay/gpu/pace/format.h"
#include "assay/gpu/stream/inputs.h"

namespace assay::gpu {

// For what that kernel takes, with one update a token and groups along the key axis. A sequence
// with no slot starts from zero, and stores nothing.
struct PacePrefill : DeltaInputs, PacePool {
  Strided<void, 3> o;           // [T, HV, V]
  const bool* fresh = nullptr;  // [N]. Null: none starts from zero.
  int64_t interval = 256;       // A multiple of 64.

  // At least workspace_bytes(arguments), aligned to 256, holding anything.
  void* workspace = nullptr;
  size_t workspace_size = 0;
};

// Why these arguments cannot run on the current device, or null if they can.
const char* why_unsupported(const PacePrefill& arguments);
size_t workspace_bytes(const PacePrefill& arguments);
// Returns cudaErrorInvalidValue for arguments that are unsupported, or too small a workspace.
cudaError_t launch(const PacePrefill& arguments, cudaStream_t stream);

}  // namespace assay::gpu
