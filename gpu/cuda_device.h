#pragma once

#include "assay/core/plugin.h"

namespace assay::gpu {

// The current CUDA device, or else the first. It loads the driver when it is opened, so a build
// without the CUDA Toolkit can still judge other people's GPU kernels.
const assay_device& cuda_device();

}  // namespace assay::gpu
