// The paper's claims, each as an order among schemes.
#pragma once

#include <vector>

#include "assay/core/drift_results.h"

namespace assay::pace::analysis {

// Those for which every scheme has a result.
std::vector<PaperFinding> findings_among(const std::vector<SchemeResult>& results);

}  // namespace assay::pace::analysis
