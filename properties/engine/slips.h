#pragma once

#include "assay/properties/engine/operation.h"

namespace assay {

// What a failing kernel may have computed instead, likeliest first: the operation's own guesses, or
// else that it ignores the offsets or misreads an option.
std::vector<Slip> slips_of(const Operation& operation, const Calls& calls, const Results& results);

}  // namespace assay
