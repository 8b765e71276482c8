#pragma once

#include <vector>

#include "assay/properties/engine/contract.h"

namespace assay::ncp {

// One for each row of the table of operations.
const std::vector<const Contract*>& contracts();

}  // namespace assay::ncp
