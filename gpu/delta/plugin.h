#pragma once

#include <span>

#include "assay/core/plugin.h"

namespace assay::gpu {

std::span<const assay_kernel> delta_kernels();

}  // namespace assay::gpu
