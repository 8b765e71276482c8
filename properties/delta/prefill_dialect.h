#pragma once

#include "assay/properties/engine/contract.h"

namespace assay::delta {

Dialect prefill_dialect();

}  // namespace assay::delta
