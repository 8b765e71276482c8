#pragma once

#include <vector>

#include "assay/properties/engine/operation.h"

namespace assay::ncp {

// Each forward operation is followed by its backward one, if it has any.
const std::vector<Operation>& operations();

}  // namespace assay::ncp
