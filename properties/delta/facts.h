// For tests only: what theory says of the delta rule, as RapidCheck properties of a kernel.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "assay/properties/engine/target.h"
#include "assay/reference/delta/theory/program.h"

namespace assay::delta {

// What the facts are tried on.
struct Subject {
  struct State {
    Points rows;
    double slack;  // How far an element may be off, for the subject's own rounding.
  };

  static Subject reference();
  // Its inputs are exact in bf16. The slack is the verdict's limit times the models' error.
  static Subject kernel(const Target& target);

  std::function<State(const Program&)> final_state;
  bool rounds_inputs;
};

// Each is the body of a RapidCheck property.
const std::map<std::string, std::function<void(const Subject&)>>& facts();

}  // namespace assay::delta
