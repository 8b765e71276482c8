#include "assay/bench/timing_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <thread>

#include "assay/core/parallel.h"
#include "assay/core/stopwatch.h"
#include "assay/properties/engine/execution.h"
#include "assay/properties/engine/judge.h"

namespace assay::bench {
namespace {

// One workload's inputs and truth, in each form that some entrant needs.
class Problems {
 public:
  struct Problem {
    Settings knobs;
    Settings conventions;
    Precision precision;
    Job job;
    std::unique_ptr<Judge> judge{};  // Made when it is first needed.
  };

  explicit Problems(const Workload& workload) : workload_(workload) {}

  Problem& for_target(const Target& target, const Settings& knobs) {
    const Declaration& declared = target.declaration;
    for (Problem& problem : problems_) {
      if (problem.knobs == knobs && problem.conventions == declared.conventions &&
          problem.precision == declared.precision)
        return problem;
    }
    const Contract& contract = target.contract();
    Calls calls = contract.generate({contract.name(), workload_.family, 0, knobs});
    for (Call& call : calls) call = contract.adapt(call, declared.conventions);
    return problems_.emplace_back(
        Problem{knobs, declared.conventions, declared.precision, {calls}});
  }

  // Throws Declined if the workload is outside the target's domain.
  Settings knobs_for(const Target& target) const {
    std::string outside;
    for (const Settings& change : workload_.equivalents) {
      const Settings knobs = workload_.knobs.with(change);
      const auto objection =
          target.declaration.domain.first_outside(target.contract().with_traits(knobs));
      if (!objection) return knobs;
      if (outside.empty()) outside = *objection;
    }
    throw Declined(fmt::format("{} is outside the kernel's domain", outside));
  }

 private:
  const Workload& workload_;
  std::deque<Problem> problems_;
};

// A kernel that has passed, with its buffers still in place.
struct Contestant {
  Timing& timing;
  std::unique_ptr<Execution> execution;
  double host_seconds = 0;
};

// Throws Declined or KernelFault unless the kernel passes.
std::unique_ptr<Execution> judged(const Target& target, Problems::Problem& problem,
                                  Timing& timing) {
  auto execution = std::make_unique<Execution>(target, problem.job);
  const Results results = execution->run();
  if (!problem.judge) problem.judge = std::make_unique<Judge>(target.contract(), problem.job.calls);
  const Judgement judgement =
      problem.judge->judge(results, target.declaration.precision_for(problem.job.calls));
  timing.budgets = judgement.budgets;
  if (judgement.finding) throw KernelFault("verdict", "", judgement.finding->summary);
  if (!judgement.any_conclusive) throw Declined("the verdict is inconclusive");
  return execution;
}

// What can be asked of a result without its truth. It catches a kernel that leaves work undone.
void require_finite(const std::string& name, const Tensor& result) {
  constexpr int64_t kPiece = 1 << 16;
  if (!is_floating(result.dtype())) return;
  parallel_for(result.size() / kPiece + 1, [&](int64_t piece) {
    std::vector<double> values(std::min(kPiece, result.size() - piece * kPiece));
    result.read(piece * kPiece, values);
    if (std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return;
    throw KernelFault("verdict", name,
                      fmt::format("at full size, {} is not all written and finite", name));
  });
}

// The knobs and traits in which the smaller case differs.
std::string difference(const Contract& contract, const Settings& smaller, const Settings& full) {
  const Settings timed = contract.with_traits(full);
  Settings changed;
  for (const auto& [name, value] : contract.with_traits(smaller)) {
    if (value != timed.at(name) && !std::holds_alternative<Integers>(value))
      changed.set(name, value);
  }
  return to_string(changed);
}

std::unique_ptr<Execution> prepared(const Target& target, Problems& problems, Timing& timing) {
  const Settings knobs = problems.knobs_for(target);
  const Settings judged_knobs = target.contract().judged_for(knobs, target.declaration.domain);
  auto execution = judged(target, problems.for_target(target, judged_knobs), timing);
  if (judged_knobs == knobs) return execution;
  timing.judged_at = difference(target.contract(), judged_knobs, knobs);
  execution = std::make_unique<Execution>(target, problems.for_target(target, knobs).job);
  for (const TensorMap& results : execution->run()) {
    for (const auto& [name, result] : results) require_finite(name, result);
  }
  return execution;
}

std::unique_ptr<Execution> admit(const Target& target, Problems& problems, Timing& timing) {
  try {
    auto execution = prepared(target, problems, timing);
    timing.workspace_bytes = execution->workspace_bytes();
    return execution;
  } catch (const Declined& declined) {
    timing.status = Status::nothing_judged;
    timing.remark = declined.what();
  } catch (const KernelFault& fault) {
    timing.status = Status::failed;
    timing.remark = fault.what();
  }
  return nullptr;
}

void take_samples(std::vector<Contestant>& contestants, int64_t repetitions, Meter& meter) {
  constexpr int kWarmUps = 3;
  constexpr int64_t kAttemptsPerSample = 5;
  const auto enqueue = [](Contestant& contestant) {
    const Stopwatch watch;
    contestant.execution->launch_again();
    contestant.host_seconds = watch.seconds();
  };
  for (int64_t round = -kWarmUps; round < kAttemptsPerSample * repetitions; ++round) {
    for (Contestant& contestant : contestants) {
      if (std::ssize(contestant.timing.seconds) == repetitions) continue;
      const auto seconds = meter.sample([&] { enqueue(contestant); }, contestant.host_seconds);
      if (round >= 0 && seconds) contestant.timing.seconds.push_back(*seconds);
      if (round >= 0 && !seconds) {
        contestant.timing.remark = fmt::format("{} throttled samples dropped",
                                               round + 1 - std::ssize(contestant.timing.seconds));
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
      }
    }
  }
}

}  // namespace

std::vector<Timing> time_workload(const std::vector<Entrant>& entrants, const Workload& workload,
                                  int64_t repetitions, Meter& meter, const Ceilings& ceilings) {
  const Contract& contract = entrants.front().target.contract();
  const auto at_rate = [](double amount, double rate) { return rate > 0 ? amount / rate : 0; };
  const Cost cost = contract.least_cost(workload.knobs);
  const double floor = std::max(at_rate(cost.bytes, ceilings.bytes_per_second),
                                at_rate(cost.flops, ceilings.flops_per_second));

  Problems problems(workload);
  std::vector<Timing> timings(entrants.size());
  std::vector<Contestant> contestants;
  for (size_t i = 0; i < entrants.size(); ++i) {
    timings[i] = {.label = entrants[i].label, .workload = workload.name, .floor_seconds = floor};
    auto execution = admit(entrants[i].target, problems, timings[i]);
    if (execution) contestants.push_back({timings[i], std::move(execution)});
  }
  take_samples(contestants, repetitions, meter);
  for (const Contestant& contestant : contestants) {
    if (contestant.timing.seconds.empty()) contestant.timing.status = Status::nothing_judged;
  }
  return timings;
}

}  // namespace assay::bench
