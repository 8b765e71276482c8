#include "assay/bench/timing_run.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/bench/contestant.h"

namespace assay::bench {
namespace {

struct Lane {
  const Target* target;
  Timing timing;
  std::unique_ptr<Contestant> contestant{};
};

// Takes the step for each kernel that is still in. One that fails it is out, and has no time.
void for_each_in(std::vector<Lane>& lanes, const std::function<void(Lane&)>& step) {
  for (Lane& lane : lanes) {
    if (lane.timing.status != Status::passed) continue;
    const auto drop = [&](Status status, const char* why) {
      lane.timing.status = status;
      lane.timing.remark = why;
      lane.timing.seconds.clear();
      lane.contestant.reset();
    };
    try {
      step(lane);
    } catch (const Declined& declined) {
      drop(Status::nothing_judged, declined.what());
    } catch (const KernelFault& fault) {
      drop(Status::failed, fault.what());
    }
  }
}

void admit(std::vector<Lane>& lanes, const Workload& workload) {
  Problems problems(workload, 0);
  for_each_in(lanes, [&](Lane& lane) {
    lane.contestant = std::make_unique<Contestant>(*lane.target, workload);
    lane.contestant->admit(problems);
  });
}

void take_samples(std::vector<Lane>& lanes, const Workload& workload, int64_t repetitions,
                  Meter& meter) {
  constexpr int64_t kWarmUps = 2;
  constexpr int64_t kAttemptsPerSample = 5;
  for (int64_t round = -kWarmUps; round < kAttemptsPerSample * repetitions; ++round) {
    Problems problems(workload, 2 + kWarmUps + round);
    for_each_in(lanes, [&](Lane& lane) {
      std::vector<double>& samples = lane.timing.seconds;
      if (std::ssize(samples) == repetitions) return;
      const auto seconds = lane.contestant->sample(problems, meter);
      if (round < 0) return;
      if (seconds) {
        samples.push_back(*seconds);
      } else {
        lane.timing.remark =
            fmt::format("{} throttled samples dropped", round + 1 - std::ssize(samples));
      }
    });
  }
}

void conclude(std::vector<Lane>& lanes, const Workload& workload) {
  Problems problems(workload, 1);
  for_each_in(lanes, [&](Lane& lane) {
    lane.contestant->conclude(problems);
    lane.timing.budgets = lane.contestant->worst_budgets();
    lane.timing.workspace_bytes = lane.contestant->workspace_bytes();
    lane.timing.judged_at = lane.contestant->judged_at();
    if (lane.timing.seconds.empty()) lane.timing.status = Status::nothing_judged;
    lane.contestant.reset();  // With its truths, which may take gigabytes.
  });
}

}  // namespace

std::vector<Timing> time_workload(const std::vector<Entrant>& entrants, const Workload& workload,
                                  int64_t repetitions, Meter& meter, const Ceilings& ceilings) {
  const Operation& operation = entrants.front().target.operation();
  const auto at_rate = [](double amount, double rate) { return rate > 0 ? amount / rate : 0; };
  const Cost cost = operation.least_cost(workload.knobs);
  const double floor = std::max(at_rate(cost.bytes, ceilings.bytes_per_second),
                                at_rate(cost.flops, ceilings.flops_per_second));

  std::vector<Lane> lanes;
  lanes.reserve(entrants.size());
  for (const auto& [label, target] : entrants) {
    lanes.push_back({&target, {.label = label, .workload = workload.name, .floor_seconds = floor}});
  }
  admit(lanes, workload);
  take_samples(lanes, workload, repetitions, meter);
  conclude(lanes, workload);
  std::vector<Timing> timings(lanes.size());
  std::ranges::transform(lanes, timings.begin(), &Lane::timing);
  return timings;
}

}  // namespace assay::bench
