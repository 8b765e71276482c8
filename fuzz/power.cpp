#include "assay/fuzz/power.h"

#include <algorithm>

#include "assay/core/parallel.h"
#include "assay/fuzz/plain_caller.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/plan.h"

namespace assay::fuzz {
namespace {

constexpr double kSecondsToShrink = 8;

bool passes(PlainCaller& caller, const RuleCase& rule_case, const TensorMap& truth) {
  const TensorMap outputs = caller.run(rule_case.call);
  return !outputs.empty() && std::ranges::all_of(outputs, [&](const auto& item) {
    return rule_case.accepts(item.first, item.second, truth.at(item.first));
  });
}

}  // namespace

std::optional<FailingCase> first_catch(const Suite& suite, const FaultyKernel& fault, uint64_t seed,
                                       bool shrunk, const std::string& first_family) {
  const Target target = make_target(fault.make(suite.precision));
  LocalRunner runner(target);
  const Tester tester(target, runner);
  const RecipeSource source(target.declaration, {.seed = seed});
  Plan plan = make_plan(source, select_families(target.operation(), {}));
  std::ranges::stable_partition(
      plan.cases, [&](const auto& planned) { return planned.recipe.family == first_family; });
  for (const auto& [recipe, with_properties] : plan.cases) {
    const Case test_case{.recipe = recipe, .calls = target.operation().generate(recipe)};
    const Verdict verdict = tester.test(test_case, {.all_properties = with_properties});
    if (verdict.outcome != Outcome::failed) continue;
    const FailingCase failing{test_case, verdict.finding};
    return shrunk ? shrink(tester, source, failing, kSecondsToShrink) : failing;
  }
  return std::nullopt;
}

RuleScore score_rule(const Suite& suite, const TestRule& rule,
                     const std::vector<FaultyKernel>& faults, uint64_t seed) {
  RuleScore score{.catches = std::vector(faults.size(), Catch::left_out)};
  std::vector<std::pair<RuleCase, TensorMap>> cases;
  PlainCaller sound(*suite.operation, suite.sound(rule.precision));
  for (const RuleCase& rule_case : rule.cases(seed)) {
    const TensorMap truth = suite.operation->reference({rule_case.call}).front();
    if (passes(sound, rule_case, truth)) {
      cases.emplace_back(rule_case, truth);
    } else {
      ++score.false_alarms;
    }
  }
  parallel_for(std::ssize(faults), [&](int64_t index) {
    const FaultyKernel& fault = faults[index];
    if (!fault.needs.empty() && !rule.features.contains(fault.needs)) return;
    PlainCaller caller(*suite.operation, fault.make(rule.precision));
    const bool missed = std::ranges::all_of(
        cases, [&](const auto& item) { return passes(caller, item.first, item.second); });
    score.catches[index] = missed ? Catch::missed : Catch::caught;
  });
  return score;
}

}  // namespace assay::fuzz
