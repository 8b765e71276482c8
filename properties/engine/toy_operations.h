// For tests only: two operations that are as unlike delta.prefill as can be.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "assay/properties/engine/target.h"

namespace assay::toy {

// "toy.accumulate": over several calls, total ← total / 2 + x, in place.
// "toy.argmin": the index of each row's least score. With ties, any of them is right.
const std::vector<const Operation*>& operations();

using Function = std::function<assay_status(const assay_call&)>;

struct Functions {
  Function run;
  Function load_state{};
  Function read_state{};
};

// Reaches the functions through the plugin header.
Target target_of(const std::string& declaration, Functions functions,
                 const Device& device = Device::cpu());

// A correct kernel for toy.accumulate.
assay_status accumulate(const assay_call& call);

}  // namespace assay::toy
