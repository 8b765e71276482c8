// The space of delta.decode's cases, and the named regions of it.
#pragma once

#include <vector>

#include "assay/properties/engine/operation.h"

namespace assay::delta {

std::vector<Knob> decode_knobs();
std::vector<Settings> decode_variants();
std::vector<Family> decode_families();
std::vector<Preset> decode_presets();
std::vector<Workload> decode_workloads();
// The family of delta.prefill whose q, k, v and gates this one has.
std::string value_family(const std::string& family);

}  // namespace assay::delta
