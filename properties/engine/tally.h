#pragma once

#include <string>
#include <vector>

#include "assay/core/stopwatch.h"
#include "assay/properties/engine/declines.h"
#include "assay/properties/engine/refusals.h"
#include "assay/properties/engine/tester.h"
#include "assay/report/report.h"

namespace assay {

// A runner declines every call once the run is interrupted. That says nothing about the kernel.
bool is_cut_short(const Verdict& verdict);

// Adds verdicts up into a report.
class Tally {
 public:
  Tally(const Target& target, uint64_t seed);

  // Families are listed in the order in which they are first asked for.
  FamilyResult& family(const std::string& name);
  void add(const std::string& family_name, const Verdict& verdict);
  void add(Failure failure) { report_.failures.push_back(std::move(failure)); }
  void note(std::string text) { report_.notes.push_back(std::move(text)); }
  // The run has not been through its families, so it cannot pass.
  void run_out_of_time();
  void lose_device();

  // The strictest class that no case has ruled out.
  PrecisionClass strictest() const { return strictest_; }
  double seconds() const { return watch_.seconds(); }
  Report finish(double kernel_seconds) const;

 private:
  Report report_;
  DeclineCounter declines_;
  std::optional<Refusals> refusals_;  // In its place, for an operation with an example.
  PrecisionClass strictest_ = PrecisionClass::fp32;
  Stopwatch watch_;
};

}  // namespace assay
