#pragma once

#include "assay/fuzz/suite.h"

namespace assay::fuzz {

// How other projects test their kernels for this operation. other_rules.cpp gives the sources.
std::vector<TestRule> other_prefill_rules();

}  // namespace assay::fuzz
