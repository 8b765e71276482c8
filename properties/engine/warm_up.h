// For kernels that compile or tune themselves on their first call with a new type or size.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "assay/core/process.h"
#include "assay/properties/engine/plan.h"
#include "assay/properties/engine/tester.h"

namespace assay {

inline constexpr int64_t kDefaultVariants = 4;

// Times first and second calls on two variants. One slow first call could be mere start-up.
bool compiles_slowly(const Tester& tester);

// Finds a slow compiler whose first calls were quick, since an earlier run left them in its cache.
class CompileWatch {
 public:
  explicit CompileWatch(const Tester& tester) : tester_(tester) {}

  // With the kernel's time on a case that it has just passed.
  void add(const Recipe& recipe, double kernel_seconds);
  bool has_seen(double seconds) const { return compiles_ > 1 && seconds_ > seconds; }

 private:
  const Tester& tester_;
  double seconds_ = 0;
  int compiles_ = 0;
  int vain_calls_ = 0;
};

// One recipe for each thing that the plan makes the kernel compile, grouped by variant. The groups
// are in the order in which the plan first needs them.
std::vector<std::vector<Recipe>> warm_up_groups(const Operation& operation, const Plan& plan);

// Runs the kernel and judges nothing.
void warm_up(const Tester& tester, const std::vector<Recipe>& recipes);

// Runs `command --warm-up N` for N from 1 to `groups` − 1, side by side, while the check goes on.
// The processes fill the kernel's cache on disk. One that fails, or outlasts `seconds`, only leaves
// more to compile later. They end with this object.
class WarmUpProcesses {
 public:
  WarmUpProcesses(std::vector<std::string> command, size_t groups, double seconds);

  // Replaces those that have ended.
  void advance();

 private:
  std::vector<std::string> command_;
  size_t groups_;
  double seconds_;
  size_t started_ = 0;
  std::list<Process> running_;
};

}  // namespace assay
