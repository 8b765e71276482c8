#pragma once

#include "assay/properties/engine/case.h"

namespace assay::delta {

// A value depends on the seed and on its sequence, row, head and channel alone.
Call generate_prefill(const Recipe& recipe);

}  // namespace assay::delta
