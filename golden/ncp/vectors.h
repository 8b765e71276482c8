// The questions of NCP's golden vectors, and their answers at 50 digits.
#pragma once

#include "assay/golden/vector.h"

namespace assay::golden {

std::vector<Vector> ncp_vectors();
std::vector<Vector> ncp_vectors_by_hand();
// For whichever operation takes these inputs and options. No two take the same.
Results solve_ncp_precisely(const Calls& calls);

}  // namespace assay::golden
