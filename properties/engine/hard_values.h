// The values at which each kind of input goes wrong. A family here reaches every operation that has
// a tensor of its kinds.
#pragma once

#include "assay/properties/engine/values.h"

namespace assay {

// Those that suit the operation, whose knobs must be there already.
std::vector<Family> hard_value_families(const Operation& operation);

// Two that leave many operations with nothing to judge, so that a description must ask for them.
Family offset_family();
Family ties_family();

// The recipe's calls, with its family's hard values if it is one of these.
Calls hardened_calls(const Operation& operation, const Recipe& recipe);

}  // namespace assay
