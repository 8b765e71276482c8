// Which planted faults a default check catches, and which the other projects' rules do.
#pragma once

#include <optional>
#include <vector>

#include "assay/fuzz/suite.h"
#include "assay/properties/engine/shrink.h"

namespace assay::fuzz {

// The first case of a default check that the faulty kernel fails, shrunk if so asked. The cases of
// `first_family`, if one is named, come before the rest.
std::optional<FailingCase> first_catch(const Suite& suite, const FaultyKernel& fault, uint64_t seed,
                                       bool shrunk, const std::string& first_family = "");

enum class Catch : uint8_t { caught, missed, left_out };

struct RuleScore {
  std::vector<Catch> catches;  // One for each fault.
  // Cases that the kernel fails with no fault in it. They catch nothing.
  int64_t false_alarms = 0;
};

RuleScore score_rule(const Suite& suite, const TestRule& rule,
                     const std::vector<FaultyKernel>& faults, uint64_t seed);

}  // namespace assay::fuzz
