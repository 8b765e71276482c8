#include "assay/bench/contestant.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "assay/core/parallel.h"
#include "assay/core/stopwatch.h"
#include "assay/properties/engine/repeater.h"
#include "assay/properties/engine/smaller.h"

namespace assay::bench {
namespace {

// An output of fewer elements, such as a mean loss, can be the same for two inputs by chance.
constexpr int64_t kFewestToDiffer = 64;

Settings knobs_for(const Target& target, const Workload& workload) {
  std::string outside;
  for (const Settings& change : workload.equivalents) {
    const Settings knobs = workload.knobs.with(change);
    const auto objection =
        target.declaration.domain.first_outside(target.operation().with_traits(knobs));
    if (!objection) return knobs;
    if (outside.empty()) outside = *objection;
  }
  throw Declined(fmt::format("{} is outside the kernel's domain", outside));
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

}  // namespace

std::shared_ptr<Problem> Problems::for_target(const Target& target, const Settings& knobs) {
  const Declaration& declared = target.declaration;
  for (const auto& problem : problems_) {
    if (problem->knobs == knobs && problem->conventions == declared.conventions &&
        problem->precision == declared.precision)
      return problem;
  }
  const Operation& operation = target.operation();
  Calls calls = operation.generate({operation.name, workload_.family, seed_, knobs});
  for (Call& call : calls) call = operation.adapt(call, declared.conventions);
  return problems_.emplace_back(
      std::make_shared<Problem>(Problem{knobs, declared.conventions, declared.precision, calls}));
}

Contestant::Outcome Contestant::Buffers::run(const std::shared_ptr<Problem>& problem,
                                             const Execution::Timer& timer) {
  job.calls = problem->calls;
  return {problem, execution.run(timer)};
}

Contestant::Contestant(const Target& target, const Workload& workload)
    : target_(target),
      knobs_(knobs_for(target, workload)),
      judged_knobs_(lightened(target.operation(), knobs_, target.declaration.domain,
                              10 * target.operation().seconds_per_case)),
      full_(target),
      cut_(target) {}

void Contestant::admit(Problems& problems) {
  const Outcome first =
      (is_judged_in_full() ? full_ : cut_).run(problems.for_target(target_, judged_knobs_));
  judge(first, "");
  if (is_judged_in_full()) return;
  first_cut_results_ = first.results.back();
  inspect_without_truth(full_.run(problems.for_target(target_, knobs_)));
}

std::optional<double> Contestant::sample(Problems& problems, Meter& meter) {
  std::optional<double> seconds;
  const auto timer = [&](const std::function<void()>& enqueue) {
    const auto watched = [&] {
      const Stopwatch watch;
      enqueue();
      host_seconds_ = watch.seconds();
    };
    seconds = meter.sample(watched, host_seconds_);
  };
  const Outcome outcome = full_.run(problems.for_target(target_, knobs_), timer);
  if (!is_judged_in_full()) {
    inspect_without_truth(outcome);
    return seconds;
  }
  if (seconds && (!least_seconds_ || *seconds < *least_seconds_)) {
    least_seconds_ = seconds;
    fastest_ = outcome;
  }
  last_ = outcome;
  return seconds;
}

void Contestant::conclude(Problems& problems) {
  if (is_judged_in_full()) {
    if (fastest_.problem) judge(fastest_, "in the fastest timed call, ");
    if (last_.problem != fastest_.problem) judge(last_, "in the last timed call, ");
    return;
  }
  const Outcome again = cut_.run(problems.for_target(target_, judged_knobs_),
                                 [](const std::function<void()>& enqueue) { enqueue(); });
  judge(again, "after the timed calls, ");
  // One long sequence does not repeat, but a batch of short ones in the same tensors does.
  const Settings packed = judged_knobs_.with({{"packed", true}});
  const bool may_pack =
      judged_knobs_.has("packed") && target_.declaration.domain.allows("packed", true);
  is_judged_repeated_ =
      judge_repeated(again) ||
      (may_pack && judge_repeated(cut_.run(problems.for_target(target_, packed))));
  for (const std::string& name : repeated_) {
    // A correct output may be constant.
    if (same_bits(again.results.back().at(name), first_cut_results_.at(name))) continue;
    throw KernelFault("verdict", name,
                      fmt::format("at full size, {} stays the same when the inputs change", name));
  }
}

bool Contestant::judge_repeated(const Outcome& cut) try {
  judge(cut, "");
  const Job job{.calls = cut.problem->calls};
  auto repeater = Repeater::of(target_.operation(), job, *cut.problem->judge);
  if (!repeater) return false;
  repeater->expect_sums_by_rows();
  const TensorMap& timed = full_.job.calls.front().inputs;
  int64_t most = 2;
  for (const auto& [name, input] : timed)
    most = std::max(most,
                    input.size() / std::max<int64_t>(job.calls.front().inputs.at(name).size(), 1));
  const Job repeated = repeater->job(most);
  for (const auto& [other, input] : job.calls.front().inputs) {
    const int64_t times = repeated.repetition.axes.contains(other) ? repeated.repetition.times : 1;
    if (!repeated.repetition.whole.contains(other) &&
        times * input.size() != timed.at(other).size())
      return false;
  }
  const Results samples =
      Execution(target_, repeated).run([](const std::function<void()>& enqueue) { enqueue(); });
  const Judgement judgement =
      repeater->judge(samples, repeated.repetition.times, cut.results.front(),
                      target_.declaration.precision_for(job.calls));
  if (judgement.finding)
    throw KernelFault("verdict", "", "at full size, " + judgement.finding->summary);
  return true;
} catch (const Inapplicable&) {
  return false;
}

void Contestant::judge(const Outcome& outcome, const std::string& circumstance) {
  Problem& problem = *outcome.problem;
  if (!problem.judge) problem.judge = std::make_unique<Judge>(target_.operation(), problem.calls);
  const Judgement judgement =
      problem.judge->judge(outcome.results, target_.declaration.precision_for(problem.calls));
  worst_budgets_ = std::max(worst_budgets_, judgement.budgets);
  if (judgement.finding)
    throw KernelFault("verdict", "", circumstance + judgement.finding->summary);
  if (!judgement.any_conclusive) throw Declined(circumstance + "the verdict is inconclusive");
}

void Contestant::inspect_without_truth(const Outcome& outcome) {
  for (const auto& [name, result] : outcome.results.back()) {
    require_finite(name, result);
    const std::string_view bytes(reinterpret_cast<const char*>(result.bytes().data()),
                                 result.bytes().size());
    const bool is_new = hashes_.emplace(name, std::hash<std::string_view>{}(bytes)).second;
    if (!is_new && result.size() >= kFewestToDiffer) repeated_.insert(name);
  }
}

std::string Contestant::judged_at() const {
  const Settings timed = target_.operation().with_traits(knobs_);
  Settings changed;
  for (const auto& [name, value] : target_.operation().with_traits(judged_knobs_)) {
    if (value != timed.at(name) && !std::holds_alternative<Integers>(value))
      changed.set(name, value);
  }
  return to_string(changed) + (is_judged_repeated_ ? ", and repeated to the full size" : "");
}

}  // namespace assay::bench
