// Cases of several recipes, for faults that one call leaves behind for the next.
#pragma once

#include "assay/fuzz/campaign/mixer.h"
#include "assay/properties/engine/shrink.h"

namespace assay::fuzz {

// The sequence must not be empty.
Case case_of(const Operation& operation, const Sequence& sequence);

// Drops recipes and makes the rest smaller, while the same check fails. If one recipe is enough,
// it is left for shrink(), which can do more.
FailingCase shrink_sequence(const Tester& tester, const RecipeSource& source, Sequence sequence,
                            Finding finding, double seconds);

}  // namespace assay::fuzz
