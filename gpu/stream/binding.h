// From a plugin's call to a stream of tokens.
#pragma once

#include "assay/gpu/binding.h"
#include "assay/gpu/stream/inputs.h"

namespace assay::gpu {

void bind_inputs(const assay_call& call, DeltaInputs& a);
// With A_log, the call's `a` or else its `g` is raw, and so is its `b`.
RawGates raw_gates_of(const assay_call& call);

}  // namespace assay::gpu
