// pace.decode on the GPU: one launch in fp32, for sm_80 and later. It needs no workspace.
#pragma once

#include "assay/gpu/pace/format.h"
#include "assay/gpu/stream/inputs.h"

namespace assay::gpu {

// One token of each sequence: `tokens` equals `sequences`, and there is no cu_seqlens.
struct PaceDecode : DeltaInputs, PacePool {
  Strided<void, 3> o;  // [N, HV, V]. It is 0 for a sequence with no slot.
  RawGates raw;
};

// Why these arguments cannot run on the current device, or null if they can.
const char* why_unsupported(const PaceDecode& arguments);
// Returns cudaErrorInvalidValue for arguments that are unsupported.
cudaError_t launch(const PaceDecode& arguments, cudaStream_t stream);

}  // namespace assay::gpu
