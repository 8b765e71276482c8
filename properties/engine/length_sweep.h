// How long an input a kernel gets right, with no reference: a family looks the answers up.
#pragma once

#include <optional>

#include "assay/properties/engine/shrink.h"

namespace assay {

struct LengthSweep {
  LengthsTried lengths{};
  std::optional<FailingCase> failing{};  // If the kernel crashed, hung or trespassed.
};

// Tries longer and longer inputs, until one goes wrong or is `longest`.
LengthSweep sweep_lengths(const Tester& tester, const Recipe& recipe, int64_t longest);

}  // namespace assay
