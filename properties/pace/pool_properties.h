#pragma once

#include <functional>
#include <vector>

#include "assay/properties/engine/property.h"
#include "assay/reference/pace/pool_problem.h"

namespace assay::pace {

std::vector<Property> pool_properties(Phase phase);

// The mean of ‖S_rounded − S‖ / ‖S‖ over a run, for a kernel and for the reference.
struct Drifts {
  bool agree() const;  // To within a tenth.

  double kernel = 0;
  double reference = 0;
};

// Decodes random tokens of the first sequence of `start`, which has a pool and gives it a slot.
Drifts measure_drifts(const Call& start, int64_t tokens,
                      const std::function<Results(const Calls&)>& run);

}  // namespace assay::pace
