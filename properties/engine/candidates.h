// A kernel that tunes itself is several kernels, and another machine will choose another of them.
//
// Such a kernel declares `has_candidates`, and takes the option `candidate`. Without it, it runs
// its first candidate, and with 1, 2, … the others. It declines the negative of such a number with
// that candidate's name, or with "none".
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/tester.h"

namespace assay {

// Stands for the run in which the kernel tries them all, and chooses.
inline constexpr int64_t kTunersOwnRun = 1'000'000;

// The kernel must have run before, since only then does it know its candidates.
std::optional<std::string> name_of_candidate(const Tester& tester, const Case& test_case,
                                             int64_t number);

// Keeps the few passed cases that each candidate is to get.
class CandidateCases {
 public:
  void offer(const Operation& operation, const Recipe& passed);
  std::vector<Recipe> recipes() const;

 private:
  // A block that is too long shows on the first, and one that is too short on the others.
  std::optional<Recipe> smallest_;
  std::optional<Recipe> largest_;
  std::optional<Recipe> largest_tails_;
};

}  // namespace assay
