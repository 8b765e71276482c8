// delta.backward on the GPU. It needs only the forward pass's inputs, and computes the rest again.
#pragma once

#include "assay/gpu/stream/inputs.h"

namespace assay::gpu {

// Each gradient has the shape and the type of what it is the gradient of.
struct DeltaBackward : DeltaSequences {
  Strided<const void, 3> d_o;
  Strided<const float, 4> d_final_state;  // Null: zeros.

  Strided<void, 3> d_q, d_k, d_v;
  Strided<void, 2> d_beta;
  Strided<float, 2> d_g;              // Null: not wanted.
  Strided<float, 4> d_initial_state;  // Null: not wanted.
};

// As those of prefill.h. The Hopper kernel's workspace holds two 16-bit states for each chunk of
// 64 updates, and the portable one's a few rows for each update.
const char* why_unsupported(const DeltaBackward& arguments, DeltaKernel kernel = DeltaKernel::best);
size_t workspace_bytes(const DeltaBackward& arguments, DeltaKernel kernel = DeltaKernel::best);
cudaError_t launch(const DeltaBackward& arguments, cudaStream_t stream,
                   DeltaKernel kernel = DeltaKernel::best);

}  // namespace assay::gpu
