#pragma once

#include "assay/fuzz/suite.h"

namespace assay::fuzz {

// One for each of NCP's operations.
std::vector<Suite> ncp_suites();

}  // namespace assay::fuzz
