// The launches behind the public headers. Their arguments have passed those headers' checks.
#pragma once

#include "assay/gpu/delta/prefill.h"
#include "assay/gpu/pace/decode.h"
#include "assay/gpu/pace/prefill.h"

namespace assay::gpu::pace {

__host__ __device__ inline Strided<const float, 4> read_only(const Strided<float, 4>& x) {
  return {x.data, {x.stride[0], x.stride[1], x.stride[2], x.stride[3]}};
}

// For K = V = 128 on the key axis, and aligned 16-bit rows.
cudaError_t launch_hopper_steps(const PaceDecode& arguments, cudaStream_t stream);

// The three of a prefill. Each sequence's state in fp32, with its buffer folded in.
cudaError_t launch_read_slots(const PacePrefill& arguments, const Strided<float, 4>& states,
                              cudaStream_t stream);
// Rounds after every interval that more tokens follow.
cudaError_t launch_rounding_pass(const DeltaPrefill& arguments, const PaceFormat& format,
                                 int64_t interval, cudaStream_t stream);
// Packs the states, and empties the buffers.
cudaError_t launch_write_slots(const PacePrefill& arguments, const Strided<float, 4>& states,
                               cudaStream_t stream);

}  // namespace assay::gpu::pace
