#pragma once

#include <vector>

#include "assay/properties/engine/property.h"

namespace assay {

// The properties that every operation has: a kernel keeps nothing from one call to the next.
std::vector<Property> rerun_properties();

}  // namespace assay
