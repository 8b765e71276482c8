// The ways in which models define the same norm differently: `epsilon`, and `gain=1+w` as in Gemma
// and Qwen3.5.
#pragma once

#include "assay/properties/on_tape.h"

namespace assay {

// Gives an operation these conventions. `gain` names the norm's weight, if it has one.
Operation with_norm(Operation operation, const std::string& gain);

double epsilon_of(const Arguments& arguments);
// The norm's weight, as the factor that the conventions make of it.
autodiff::Var gain_of(const Arguments& arguments, const std::string& name);

}  // namespace assay
