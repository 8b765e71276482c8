// The golden vectors of the operations that are written on a tape: their questions, and their
// answers at 50 digits.
#pragma once

#include "assay/golden/vector.h"
#include "assay/properties/engine/operation.h"

namespace assay::golden {

std::vector<const Operation*> with_its_backward(const std::string& op);

std::vector<Vector> ncp_vectors();
std::vector<Vector> ncp_vectors_by_hand();
// For whichever operation takes these inputs and options. No two take the same.
Results solve_ncp_precisely(const Calls& calls);

}  // namespace assay::golden
