#pragma once

#include "assay/properties/engine/operation.h"

namespace assay::delta {

// What the other operations on a stream of tokens start from. It is not complete.
Operation prefill_description();
const Operation& prefill_operation();

}  // namespace assay::delta
