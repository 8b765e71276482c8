// Other projects' functions for NCP's operations. python/assay/_ncp_adapters.py calls them.
#pragma once

#include "assay/properties/engine/operation.h"

namespace assay::ncp {

// A backward operation has those of its forward one, which autograd differentiates.
std::vector<Preset> presets_of(const Operation& operation);

}  // namespace assay::ncp
