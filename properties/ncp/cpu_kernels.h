// A kernel for each of NCP's contracts that runs the reference on the caller's memory, and rounds
// the results. They let the PyTorch operators run without a GPU. As a test of the mathematics they
// are worth nothing: fuzz/ncp has independent ones.
//
// They take the same tensors beyond the contracts as the GPU's do: `states0`, `states1`, … or
// `sources0`, … in place of the stacked tensor, `row_sums`, which they leave alone, and `loss` as
// a further output of a loss's backward pass.
#pragma once

#include <span>

#include "assay/core/plugin.h"

namespace assay::ncp {

std::span<const assay_kernel> cpu_kernels();

}  // namespace assay::ncp
