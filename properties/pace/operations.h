#pragma once

#include "assay/properties/engine/operation.h"

namespace assay::pace {

const Operation& quantize_operation();
const Operation& dequantize_operation();
const Operation& prefill_operation();
const Operation& decode_operation();

}  // namespace assay::pace
