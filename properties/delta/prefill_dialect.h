#pragma once

#include "assay/properties/engine/dialect.h"

namespace assay::delta {

Dialect prefill_dialect();

}  // namespace assay::delta
