#pragma once

#include "assay/properties/engine/contract.h"

namespace assay::delta {

const Contract& backward_contract();

}  // namespace assay::delta
