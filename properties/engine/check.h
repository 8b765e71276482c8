// The main job: judge one kernel.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "assay/properties/engine/tester.h"
#include "assay/report/report.h"

namespace assay {

struct CheckOptions {
  uint64_t seed = 0;
  // Go on drawing cases for so long. Without it, one round of every family's cases. A run that the
  // time cuts off within that round is incomplete.
  std::optional<double> seconds{};
  std::vector<std::string> families{};  // Empty: all.
  bool huge = false;                    // Allow cases that take gigabytes.
  std::vector<Case> inputs{};           // Judge these, and generate nothing.
  bool stop_at_failure = false;
  bool shrink = true;
  std::filesystem::path failure_folder{};  // Empty: save nothing.
  // The words that start the command line. With them, a kernel that has an address and compiles
  // slowly is warmed in several processes side by side.
  std::vector<std::string> launcher{};
  double seconds_to_compile = 600;  // For each of those processes.
  // Seconds of compiling during a check, after which the kernel keeps to a few variants.
  double patience_with_compiler = 30;
  // May throw, to end the check.
  std::function<void(int64_t done, int64_t total, std::string_view activity)> progress{};
  // From a family or a property to why it fails. Such a failure does not fail the check, but its
  // absence from generated cases does.
  std::map<std::string, std::string> known{};
  bool heat_maps = false;
  bool one_round = false;  // Then `seconds` is only a limit.
  // Gets each failure as soon as it has been shrunk and saved.
  std::function<void(const Failure&)> on_failure{};
};

// True for calls that a campaign strung together from several cases of one call each. Properties
// are written for one such case, so they do not apply.
bool joins_cases(const Operation& operation, const Case& test_case);

double seconds_to_shrink(const Finding& finding);

// Once interrupted(), these return an incomplete report of what they have found.
Report check(const Target& target, const CheckOptions& options = {});
Report check(const Target& target, Runner& runner, const CheckOptions& options);

// What `assay check … --warm-up group` does.
void warm_up_for_check(const Target& target, const CheckOptions& options, size_t group);

}  // namespace assay
