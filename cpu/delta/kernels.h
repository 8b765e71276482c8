// Plain fp32 kernels, written as a plugin's would be. They share no arithmetic with the reference,
// and give `assay check` and the PyTorch operators something to run on a machine without a GPU.
#pragma once

#include <span>

#include "assay/core/plugin.h"

namespace assay::delta {

std::span<const assay_kernel> cpu_prefill_kernels();
assay_kernel cpu_backward_kernel();
assay_kernel cpu_decode_kernel();

}  // namespace assay::delta
