// The kernels behind prefill.h. Their arguments have passed its checks.
#pragma once

#include "assay/gpu/delta/prefill.h"

namespace assay::gpu {

inline constexpr int kLargestHead = 256;

cudaError_t launch_portable(const DeltaPrefill& arguments, cudaStream_t stream);
cudaError_t launch_hopper(const DeltaPrefill& arguments, cudaStream_t stream);

}  // namespace assay::gpu
