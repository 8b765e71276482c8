// The few combinations of type and sizes that a kernel gets if it compiles slowly.
#pragma once

#include <vector>

#include "assay/properties/engine/declaration.h"

namespace assay {

// The knobs that cost at least this much.
Settings knobs_costing(const Operation& operation, const Settings& knobs, KnobCost cost);
// What a knob is drawn from when a family leaves it open.
std::vector<Value> usual_values(const Knob& knob, const Domain& domain);

class Variants {
 public:
  // The operation's best `count`, moved into the kernel's domain.
  Variants(const Declaration& declaration, int64_t count);

  bool empty() const { return variants_.empty(); }
  // The knobs in the variant whose turn it is, or in the lightest. `fixed` is what the family has
  // set, and stays.
  Settings apply(const Settings& knobs, const Settings& fixed, int64_t turn, bool lightest) const;

 private:
  const Operation& operation_;
  std::vector<Settings> variants_;
};

}  // namespace assay
