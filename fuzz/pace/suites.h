#pragma once

#include "assay/fuzz/suite.h"

namespace assay::fuzz {

Suite pace_quantize_suite();
Suite pace_dequantize_suite();
Suite pace_prefill_suite();
Suite pace_decode_suite();

}  // namespace assay::fuzz
