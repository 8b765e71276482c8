// Two plain fp32 kernels, written as a plugin's would be. They share no arithmetic with the
// reference, and give `assay check` something to judge on a machine without a GPU.
#pragma once

#include <span>

#include "assay/core/plugin.h"

namespace assay::delta {

std::span<const assay_kernel> cpu_kernels();

}  // namespace assay::delta
