#pragma once

#include "assay/properties/engine/domain.h"

namespace assay {

// A contract derives from this too if its reference is too slow for the sizes of a real model.
class Sizing {
 public:
  virtual ~Sizing() = default;

  // For drawn knobs: a case like theirs that the domain allows and that is quick to judge, as far
  // as there is one.
  virtual Settings fitted(const Settings& knobs, const Domain& domain) const = 0;
  // For a workload's knobs: the case on which a kernel is judged before it is timed on them.
  virtual Settings judged_for(const Settings& knobs, const Domain& domain) const = 0;
};

}  // namespace assay
