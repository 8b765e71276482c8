// The cases of delta.backward: those of the forward pass, with gradients from upstream.
#pragma once

#include <vector>

#include "assay/properties/engine/operation.h"

namespace assay::delta {

std::vector<Knob> backward_knobs();
std::vector<Settings> backward_variants();
std::vector<Family> backward_families();
std::vector<Workload> backward_workloads();
Call generate_backward(const Recipe& recipe);

// Whether d_v and d_initial_state need no rounding. With swaps for updates, the state's gradient
// is only permuted, and has d_o added to its rows. So it is enough that those are small integers.
bool has_exact_gradients(const Call& call);

}  // namespace assay::delta
