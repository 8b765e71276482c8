#pragma once

#include "assay/properties/engine/operation.h"

namespace assay::ncp {

// Changes the later half of the tokens, and the concepts that only they may see. The earlier rows
// of `out` must keep their bits.
PropertyOutcome ignores_the_future(Trial& trial);

}  // namespace assay::ncp
