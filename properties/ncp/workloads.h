#pragma once

#include "assay/properties/engine/operation.h"

namespace assay::ncp {

// The operation in the paper's model, in bf16.
std::vector<Workload> workloads_of(const Operation& operation);

}  // namespace assay::ncp
