// The other half of a verdict's worth: correct kernels must pass.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "assay/fuzz/suite.h"

namespace assay::fuzz {

struct KernelRecord {
  std::string name{};
  int64_t passed = 0;
  int64_t inconclusive = 0;
  double worst_budgets = 0;
  std::string worst_family{};
  std::vector<std::string> alarms{};
};

// Deals `cases` out to the suite's correct kernels. Each gets the cases of `assay check --time`,
// under a seed of its own. `progress` is called from one thread at a time. Without `stretches`, the
// families with one long axis are left out, which take most of the time.
std::vector<KernelRecord> seek_false_alarms(const Suite& suite, int64_t cases, uint64_t seed,
                                            const std::function<void(int64_t done)>& progress = {},
                                            bool stretches = true);

}  // namespace assay::fuzz
