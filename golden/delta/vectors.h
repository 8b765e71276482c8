// The golden vectors of the delta operations, before they are solved.
#pragma once

#include <vector>

#include "assay/golden/vector.h"

namespace assay::golden {

// One for each fault that stored numbers can show.
std::vector<Vector> prefill_vectors();
// Those whose answers follow from the paper's algebra, with no program.
std::vector<Vector> prefill_vectors_by_hand();

Results solve_prefill_precisely(const Calls& calls);

// Each of both kinds.
std::vector<Vector> backward_vectors();
Results solve_backward_precisely(const Calls& calls);
std::vector<Vector> decode_vectors();
Results solve_decode_precisely(const Calls& calls);

}  // namespace assay::golden
