// Smaller cases of any operation: to shrink a failure, and to keep a check quick.
#pragma once

#include "assay/properties/engine/operation.h"

namespace assay {

// Candidates for shrinking, boldest first. The engine tries each knob's simpler choices beside
// them.
std::vector<Settings> smaller_knobs(const Operation& operation, const Settings& knobs);
// Parts of the calls themselves. A generator need not keep its values when a size shrinks, but a
// slice does.
Cuts cuts_of(const Operation& operation, const Calls& calls);

// The most that a drawn case may take to judge, unless the domain allows no smaller one.
constexpr double kMostSecondsPerCase = 6;

// Halves the rows, and then the longest other axis, until the case takes so long to judge. It stops
// short where the domain, or the sense of the case, allows no less.
Settings lightened(const Operation& operation, Settings knobs, const Domain& domain,
                   double seconds);

}  // namespace assay
