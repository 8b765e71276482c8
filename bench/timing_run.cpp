#include "assay/bench/timing_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <thread>

#include "assay/core/stopwatch.h"
#include "assay/properties/engine/execution.h"
#include "assay/properties/engine/judge.h"

namespace assay::bench {
namespace {

// One workload's inputs and truth, in each form that some entrant needs.
class Problems {
 public:
  struct Problem {
    Problem(const Contract& contract, Settings chosen, Settings conventions_used, Calls calls,
            const Precision& declared)
        : knobs(std::move(chosen)),
          conventions(std::move(conventions_used)),
          precision(declared),
          job{std::move(calls)},
          judge(contract, job.calls) {}

    Settings knobs;
    Settings conventions;
    Precision precision;
    Job job;
    Judge judge;
  };

  explicit Problems(const Workload& workload) : workload_(workload) {}

  // Throws Declined if the workload is outside the target's domain.
  Problem& for_target(const Target& target) {
    const Declaration& declared = target.declaration;
    const Settings knobs = knobs_for(target);
    for (Problem& problem : problems_) {
      if (problem.knobs == knobs && problem.conventions == declared.conventions &&
          problem.precision == declared.precision)
        return problem;
    }
    const Contract& contract = target.contract();
    Calls calls = contract.generate({contract.name(), workload_.family, 0, knobs});
    for (Call& call : calls) call = contract.adapt(call, declared.conventions);
    return problems_.emplace_back(contract, knobs, declared.conventions, calls, declared.precision);
  }

 private:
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

  const Workload& workload_;
  std::deque<Problem> problems_;
};

// A kernel that has passed, with its buffers still in place.
struct Contestant {
  Timing& timing;
  std::unique_ptr<Execution> execution;
  double host_seconds = 0;
};

std::unique_ptr<Execution> admit(const Target& target, Problems& problems, Timing& timing) {
  try {
    Problems::Problem& problem = problems.for_target(target);
    auto execution = std::make_unique<Execution>(target, problem.job);
    const Judgement judgement = problem.judge.judge(execution->run(), target.declaration.precision);
    timing.budgets = judgement.budgets;
    timing.workspace_bytes = execution->workspace_bytes();
    if (judgement.finding) throw KernelFault("verdict", "", judgement.finding->summary);
    if (!judgement.conclusive) throw Declined("the verdict is inconclusive");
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
