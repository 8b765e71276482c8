#pragma once

#include "assay/properties/engine/contract.h"

namespace assay::pace {

const Contract& quantize_contract();
const Contract& dequantize_contract();
const Contract& prefill_contract();
const Contract& decode_contract();

}  // namespace assay::pace
