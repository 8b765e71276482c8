#pragma once

#include "assay/properties/engine/case.h"

namespace assay::delta {

// Zeros, in the shapes and with the options that the knobs stand for.
Call blank_prefill(const Settings& knobs);
// A value depends on the seed and on its sequence, row, head and channel alone.
Call generate_prefill(const Recipe& recipe);

}  // namespace assay::delta
