#pragma once

#include <span>

#include "assay/core/plugin.h"
#include "assay/gpu/delta/inputs.h"

namespace assay::gpu {

std::span<const assay_kernel> delta_kernels();

// The stream of tokens of a call.
void bind_inputs(const assay_call& call, DeltaInputs& a);

}  // namespace assay::gpu
