// The cases of pace.quantize and pace.dequantize.
#pragma once

#include "assay/properties/pace/formats.h"
#include "assay/reference/pace/state_problem.h"

namespace assay::pace {

std::vector<Knob> state_knobs();
// `tensor` is the one that holds K × V numbers.
std::vector<Family> state_families(const std::string& tensor);
std::vector<Workload> state_workloads();

// Throws InputError for knobs that do not go together.
StateFormat state_format_of(const Settings& knobs);
// A call of pace.quantize.
Call generate_states(const Recipe& recipe);

}  // namespace assay::pace
