#include "assay/properties/engine/tester.h"

#include <fmt/core.h>

#include <utility>

#include "assay/properties/engine/repeater.h"

namespace assay {
namespace {

Calls adapted(const Target& target, const Calls& calls) {
  Calls result;
  result.reserve(calls.size());
  for (const Call& call : calls) {
    result.push_back(target.operation().adapt(call, target.declaration.conventions));
  }
  return result;
}

class CaseTrial : public Trial {
 public:
  CaseTrial(const Tester& tester, const Case& test_case)
      : tester_(tester),
        case_(test_case),
        job_(tester.job_for(test_case)),
        results_(tester.run(job_)),
        judge_(target().operation(), job_.calls),
        precision_(target().declaration.precision_for(job_.calls)) {}

  const Operation& operation() const override { return target().operation(); }
  const Calls& calls() const override { return job_.calls; }
  const Results& results() const override { return results_; }
  const Precision& precision() const override { return precision_; }

  Results run(const Calls& calls) override {
    return tester_.run({.calls = calls, .layout = job_.layout, .candidate = job_.candidate});
  }

  Results run_as_graph() override {
    // A kernel that cannot be recorded may leave the device unusable, so this is never just tried.
    if (!target().declaration.promises.contains("graph") || !target().device.has_graphs()) {
      throw Declined("no graphs");
    }
    return tester_.run({.calls = job_.calls,
                        .layout = job_.layout,
                        .as_graph = true,
                        .candidate = job_.candidate});
  }

  PropertyOutcome judge(const Results& results, std::string_view circumstance) override {
    if (!first_different_tensor(results, results_)) return {};
    const auto finding = judge_.judge(results, precision()).finding;
    if (!finding) return {};
    return {.fault = fmt::format("{}, {}", circumstance, finding->summary),
            .where = finding->where};
  }

  Calls reseeded() override {
    if (!case_.generated) throw Declined("no recipe");
    Recipe recipe = case_.recipe;
    ++recipe.seed;
    return adapted(target(), target().operation().generate(recipe));
  }

  Judgement judge_as(PrecisionClass level) {
    Precision chosen = precision();
    chosen.level = level;
    return judge_.judge(results_, chosen);
  }

  // `traits` get the sizes of the repeated call.
  Judgement judge_repeats(Settings& traits) {
    const auto repeater = Repeater::of(operation(), job_, judge_);
    if (!repeater)
      throw Inapplicable("the operation has no axis along which a case could be repeated");
    return judge_repeated(target(), tester_.runner(), *repeater,
                          case_.recipe.knobs.integer(kRepeatedPast), results_.front(), precision_,
                          traits);
  }

 private:
  const Target& target() const { return tester_.target(); }

  const Tester& tester_;
  const Case& case_;
  Job job_;
  Results results_;
  Judge judge_;
  Precision precision_;
};

PropertyOutcome try_property(const Property& property, Trial& trial) {
  try {
    return property.check(trial);
  } catch (const Declined&) {
    return PropertyOutcome::not_applicable();
  }
}

void try_properties(const Target& target, const Scope& scope, Trial& trial, Verdict& verdict) {
  for (const Property& property : target.operation().properties) {
    if (!scope.all_properties && scope.property != property.name) continue;
    bool required = !property.needs_promise || target.declaration.promises.contains(property.name);
    PropertyOutcome outcome;
    try {
      outcome = try_property(property, trial);
    } catch (const KernelFault& fault) {
      // Reported under the property's name, because only the property's calls bring it about.
      outcome.fault = fault.what();
      required = true;
    }
    if (!outcome.applies) continue;
    verdict.properties[property.name] = !outcome.fault;
    if (outcome.fault && required) {
      verdict.outcome = Outcome::failed;
      verdict.partly_conclusive = false;
      verdict.finding = {.check = property.name,
                         .summary = fmt::format("{}: {}", property.name, *outcome.fault),
                         .where = outcome.where};
      return;
    }
  }
}

PrecisionClass strictest_class(CaseTrial& trial, PrecisionClass level) {
  while (level < trial.precision().level && trial.judge_as(level).finding) {
    level = looser_than(level);
  }
  return level;
}

}  // namespace

void describe(const Operation& operation, const Call& call, Verdict& verdict) {
  for (const auto& [name, value] : operation.describe(call)) {
    const bool is_option = std::holds_alternative<bool>(value) || call.options.has(name);
    (is_option ? verdict.options : verdict.traits).set(name, value);
  }
}

Job Tester::job_for(const Case& test_case) const {
  const Settings& knobs = test_case.recipe.knobs;
  return {.calls = adapted(target_, test_case.calls),
          .layout = LayoutChoice::from(knobs),
          .candidate = knobs.has("candidate") ? knobs.integer("candidate") : 0};
}

Results Tester::run(const Job& job) const {
  if (runner_.has_lost_device())
    throw KernelFault("error", "", "an earlier call of the kernel left the device unusable");
  for (const Call& call : job.calls) {
    if (const auto why =
            target_.declaration.domain.first_outside(target_.operation().describe(call))) {
      throw NotOffered(fmt::format("{} is outside the kernel's domain", *why));
    }
    const auto& refusal = target_.operation().own.refusal;
    if (const auto why = refusal ? refusal(call) : std::nullopt) throw NotOffered(*why);
  }
  return runner_.run(job);
}

Verdict Tester::test(const Case& test_case, const Scope& scope) const {
  const bool repeats = test_case.recipe.knobs.has(kRepeatedPast) &&
                       (scope.property.empty() || scope.property == kRepeated);
  Settings repeated_traits;
  Verdict examined = verdict_of([&] {
    CaseTrial trial(*this, test_case);
    Judgement judgement = trial.judge_as(trial.precision().level);
    if (repeats && !judgement.finding) judgement.include(trial.judge_repeats(repeated_traits));
    Verdict verdict{.budgets = judgement.budgets, .relative_error = judgement.relative_error};
    if (judgement.finding) {
      verdict.outcome = Outcome::failed;
      verdict.finding = *judgement.finding;
    } else if (!judgement.conclusive()) {
      verdict.outcome = Outcome::inconclusive;
      verdict.partly_conclusive = judgement.any_conclusive;
    }
    if (!verdict.holds()) return verdict;
    if (scope.strictest_from) verdict.strictest = strictest_class(trial, *scope.strictest_from);
    try_properties(target_, scope, trial, verdict);
    return verdict;
  });
  if (examined.offered) describe(target_.operation(), test_case.calls.front(), examined);
  for (const auto& [name, value] : repeated_traits) {
    if (examined.traits.has(name)) examined.traits.set(name, value);
  }
  return examined;
}

Verdict verdict_of(const std::function<Verdict()>& attempt) {
  try {
    return attempt();
  } catch (const Inapplicable& declined) {
    return {.outcome = Outcome::declined,
            .reason = declined.what(),
            .offered = false,
            .applies = false};
  } catch (const NotOffered& declined) {
    return {.outcome = Outcome::declined, .reason = declined.what(), .offered = false};
  } catch (const Declined& declined) {
    return {.outcome = Outcome::declined, .reason = declined.what()};
  } catch (const KernelFault& fault) {
    return {.outcome = Outcome::failed,
            .finding = {.check = fault.check(), .tensor = fault.tensor(), .summary = fault.what()}};
  }
}

}  // namespace assay
