#pragma once

#include "assay/properties/engine/operation.h"

namespace assay::delta {

const Operation& decode_operation();

}  // namespace assay::delta
