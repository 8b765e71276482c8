#pragma once

#include "assay/properties/engine/case.h"

namespace assay::delta {

// How many slots the pool of such a case has.
int64_t pool_slots(const Settings& knobs);
// Only the first call brings the pool. A sequence's tokens are those of one prefill, dealt out.
Calls generate_decode(const Recipe& recipe);

}  // namespace assay::delta
