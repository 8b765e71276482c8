#pragma once

#include "assay/properties/engine/operation.h"

namespace assay::delta {

const Operation& backward_operation();

}  // namespace assay::delta
