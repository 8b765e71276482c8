// The operations that DeltaProduct's layer has around the delta rule, each with its backward pass.
#pragma once

#include <vector>

#include "assay/properties/engine/operation.h"

namespace assay::delta {

const std::vector<Operation>& causal_conv_operations();
const std::vector<Operation>& gated_norm_operations();

}  // namespace assay::delta
