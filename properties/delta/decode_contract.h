#pragma once

#include "assay/properties/engine/contract.h"

namespace assay::delta {

const Contract& decode_contract();

}  // namespace assay::delta
