// For tests only: a prefill hands its states to decode steps.
#pragma once

#include <optional>
#include <string>

#include "assay/properties/engine/target.h"

namespace assay::delta {

// Judges the outputs and the states, in the prefill's class, as those of one prefill of all tokens.
std::optional<std::string> fault_in_handover(const Target& prefill, const Target& decode);

}  // namespace assay::delta
