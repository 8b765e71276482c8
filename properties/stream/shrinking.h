#pragma once

#include <functional>
#include <vector>

#include "assay/properties/engine/case.h"

namespace assay::delta {

// Fewer and shorter sequences.
std::vector<Settings> smaller_prefills(const Settings& knobs);
// The same for a call that has no recipe, and fewer heads.
std::vector<std::function<Calls()>> prefill_cuts(const Call& call);

}  // namespace assay::delta
