#pragma once

#include "assay/properties/engine/contract.h"

namespace assay::delta {

const Contract& prefill_contract();

}  // namespace assay::delta
