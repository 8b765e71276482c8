#pragma once

#include <vector>

#include "assay/properties/engine/operation.h"

namespace assay::delta {

std::vector<Preset> prefill_presets();

}  // namespace assay::delta
