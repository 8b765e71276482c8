#pragma once

#include "assay/fuzz/suite.h"

namespace assay::fuzz {

Suite prefill_suite();

}  // namespace assay::fuzz
