#pragma once

#include <vector>

#include "assay/properties/engine/operation.h"

namespace assay::delta {

std::vector<Workload> prefill_workloads();
Cost least_prefill_cost(const Settings& knobs);

}  // namespace assay::delta
