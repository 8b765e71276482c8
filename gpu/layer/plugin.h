#pragma once

#include <span>

#include "assay/core/plugin.h"

namespace assay::gpu {

std::span<const assay_kernel> layer_kernels();

}  // namespace assay::gpu
