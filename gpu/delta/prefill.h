// delta.prefill on the GPU.
#pragma once

#include "assay/gpu/delta/inputs.h"

namespace assay::gpu {

// Whether the Hopper kernel may cut a sequence into pieces that run side by side. No history is
// dropped, but the rounding then depends on the rest of the batch and on the card.
enum class Splitting : uint8_t {
  automatic,  // Where that is faster.
  never,      // Batch-invariant: a sequence gives the same bits in any batch.
  eager,      // Wherever the workspace has room. For testing.
};

struct DeltaPrefill : DeltaSequences {
  Strided<void, 3> o;             // [T, HV, V]
  Strided<float, 4> final_state;  // [N, HV, K, V]. Null: not wanted. May be `initial_state`.

  Splitting splitting = Splitting::automatic;
  // The Hopper kernel then keeps each operand as a sum of two 16-bit numbers, and cuts no sequence.
  bool precise = false;
};

// Why this kernel cannot run these arguments on the current device, or null if it can.
const char* why_unsupported(const DeltaPrefill& arguments, DeltaKernel kernel = DeltaKernel::best);
size_t workspace_bytes(const DeltaPrefill& arguments, DeltaKernel kernel = DeltaKernel::best);
// Returns cudaErrorInvalidValue for arguments that are unsupported, or too small a workspace.
cudaError_t launch(const DeltaPrefill& arguments, cudaStream_t stream,
                   DeltaKernel kernel = DeltaKernel::best);

}  // namespace assay::gpu
