// What a kernel that fails delta.prefill may be computing instead.
#pragma once

#include <vector>

#include "assay/properties/engine/operation.h"

namespace assay::delta {

std::vector<Probe> prefill_probes();
std::vector<Slip> prefill_slips(const Call& call, const TensorMap& outputs);

}  // namespace assay::delta
