// Judges what one call left in a pool, from what the pool held before it.
#pragma once

#include "assay/properties/engine/operation.h"
#include "assay/reference/pace/pool_problem.h"

namespace assay::pace {

std::optional<Complaint> judge_pool(const PoolProblem& problem, const Pool& after,
                                    const Precision& precision);
// A change to a slot that no sequence has.
std::optional<Complaint> changed_idle_slot(const PoolProblem& problem, const TensorMap& after);

}  // namespace assay::pace
