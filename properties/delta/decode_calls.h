// Calls of delta.decode one after another, with the pool going from each to the next.
#pragma once

#include <functional>

#include "assay/properties/engine/operation.h"
#include "assay/reference/delta/decode_problem.h"

namespace assay::delta {

// A call that leaves the pool out gets zeros in its place, with room for its slots.
DecodeProblem decode_problem_of(const Call& call);
Results decode_in_turn(const Calls& calls,
                       const std::function<TensorMap(const DecodeProblem&)>& decode);
// The first slot that changed though no token was stored in it.
std::optional<Complaint> changed_idle_slot(const Calls& calls, const Results& results);
// The same problem for a kernel that keeps slot 0 for itself.
Call with_reserved_slot(Call call, PoolConventions::SlotZero use);

}  // namespace assay::delta
