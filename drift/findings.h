// The paper's claims, each as an order among schemes.
#pragma once

#include <vector>

#include "assay/drift/results.h"

namespace assay::pace::drift {

// Those for which every scheme has a result.
std::vector<PaperFinding> findings_among(const std::vector<SchemeResult>& results);

}  // namespace assay::pace::drift
