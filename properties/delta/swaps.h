// Cases in which nothing is rounded.
//
// With β = 1 and the key e_a − e_b, an update sets row a of the state to S_b + v, and row b to
// S_a − v. While the state holds small integers, every intermediate of every form of the algorithm
// is exact in bf16. The answer takes O(V) for each update, so these cases can be very large.
#pragma once

#include <optional>

#include "assay/core/random.h"
#include "assay/properties/stream/sizes.h"
#include "assay/reference/delta/prefill_problem.h"

namespace assay::delta {

// `inputs` holds zeros of the right shapes.
void fill_with_swaps(Random random, const PrefillSizes& sizes, TensorMap& inputs);

// Nothing, unless the problem is of this kind. An output that is exact comes in the kernel's own
// type. `o` comes in fp64 if the scale is no power of two.
std::optional<TensorMap> solve_swaps(const PrefillProblem& problem);

}  // namespace assay::delta
