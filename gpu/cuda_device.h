#pragma once

#include "assay/core/plugin.h"

namespace assay::gpu {

// The current CUDA device, or else the first.
const assay_device& cuda_device();

}  // namespace assay::gpu
