// delta.prefill on the GPU.
#pragma once

#include "assay/gpu/stream/inputs.h"

namespace assay::gpu {

struct DeltaPrefill : DeltaSequences {
  Strided<void, 3> o;             // [T, HV, V]
  Strided<float, 4> final_state;  // [N, HV, K, V]. Null: not wanted. May be `initial_state`.

  // The Hopper kernel then keeps each operand as a sum of two 16-bit numbers, and cuts no sequence.
  bool precise = false;
  RawGates raw;
};

// Why this kernel cannot run these arguments on the current device, or null if it can.
const char* why_unsupported(const DeltaPrefill& arguments, DeltaKernel kernel = DeltaKernel::best);
size_t workspace_bytes(const DeltaPrefill& arguments, DeltaKernel kernel = DeltaKernel::best);
// Returns cudaErrorInvalidValue for arguments that are unsupported, or too small a workspace.
cudaError_t launch(const DeltaPrefill& arguments, cudaStream_t stream,
                   DeltaKernel kernel = DeltaKernel::best);

}  // namespace assay::gpu
