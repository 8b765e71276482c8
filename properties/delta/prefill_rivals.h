// What a kernel that fails delta.prefill may be computing instead.
#pragma once

#include <vector>

#include "assay/properties/engine/contract.h"

namespace assay::delta {

std::vector<Probe> prefill_probes();
std::vector<Rival> prefill_rivals(const Call& call, const TensorMap& outputs);

}  // namespace assay::delta
