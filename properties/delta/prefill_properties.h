#pragma once

#include <vector>

#include "assay/properties/engine/property.h"

namespace assay::delta {

std::vector<Property> prefill_properties();

}  // namespace assay::delta
