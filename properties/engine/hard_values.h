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

// Turns an input's ordinary values into those of the case's family. Null unless that is one of
// these, and changes this kind.
RowChange hardening(const Operation& operation, const Recipe& recipe, const TensorSpec& spec,
                    DType dtype);

}  // namespace assay
