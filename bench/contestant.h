// One kernel on one workload: its timed calls, and what is asked of their results.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "assay/bench/meter.h"
#include "assay/properties/engine/execution.h"
#include "assay/properties/engine/judge.h"

namespace assay::bench {

struct Problem {
  Settings knobs;
  Settings conventions;
  Precision precision;
  Calls calls;
  std::unique_ptr<Judge> judge{};  // Made when it is first needed.
};

// A workload's inputs for one seed, in each form that some kernel needs.
class Problems {
 public:
  Problems(const Workload& workload, uint64_t seed) : workload_(workload), seed_(seed) {}

  std::shared_ptr<Problem> for_target(const Target& target, const Settings& knobs);

 private:
  const Workload& workload_;
  uint64_t seed_;
  std::vector<std::shared_ptr<Problem>> problems_;
};

// Every call gets new values in the same buffers, so no earlier result is of use to it. The truth
// takes far longer than a call, so only some are judged. Among them is the fastest: a kernel that
// leaves work undone gains by it there, and no time that is reported can be less than that one.
//
// The constructor and the three steps throw Declined or KernelFault.
class Contestant {
 public:
  // The target must outlive it.
  Contestant(const Target& target, const Workload& workload);

  // Judges a first call, which is not timed.
  void admit(Problems& problems);
  // The time of one more call. Nothing if the device was throttled.
  std::optional<double> sample(Problems& problems, Meter& meter);
  // Judges the fastest call and the last.
  void conclude(Problems& problems);

  double worst_budgets() const { return worst_budgets_; }
  size_t workspace_bytes() const { return full_.execution.workspace_bytes(); }
  // The sizes that were cut for the verdict, if any were.
  std::string judged_at() const;

 private:
  struct Outcome {
    std::shared_ptr<Problem> problem;
    Results results;
  };
  struct Buffers {
    explicit Buffers(const Target& target) : execution(target, job) {}
    Outcome run(const std::shared_ptr<Problem>& problem, const Execution::Timer& timer = {});

    Job job{};
    Execution execution;
  };

  bool is_judged_in_full() const { return judged_knobs_ == knobs_; }
  void judge(const Outcome& outcome, const std::string& circumstance);
  // Repeats a cut call until its tensors are the timed ones' size. False if that cannot be done.
  bool judge_repeated(const Outcome& cut);
  void inspect_without_truth(const Outcome& outcome);

  const Target& target_;
  Settings knobs_;
  Settings judged_knobs_;
  Buffers full_;
  double host_seconds_ = 0;
  double worst_budgets_ = 0;
  std::optional<double> least_seconds_;
  Outcome fastest_;
  Outcome last_;

  // For a workload whose truth is out of reach at full size.
  Buffers cut_;
  bool is_judged_repeated_ = false;
  TensorMap first_cut_results_;
  std::set<std::pair<std::string, size_t>> hashes_;  // Of each output of each call.
  std::set<std::string> repeated_;  // The outputs that had the same bits in two calls.
};

}  // namespace assay::bench
