#include "assay/properties/engine/diagnosis.h"

#include <gmock/gmock.h>

#include "assay/fuzz/delta/suites.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/plan.h"
#include "assay/properties/engine/probing.h"

namespace assay::fuzz {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> hints_for(Fault fault, const std::string& family) {
  const Target target = make_target(kernel_of(emulated_prefill(), "emulated", {.fault = fault}));
  LocalRunner runner(target);
  const Tester tester(target, runner);
  const RecipeSource source(target.declaration, {});
  const Plan plan = make_plan(source, {target.operation().family(family)});
  for (const PlannedCase& planned : plan.cases) {
    const Case test_case{planned.recipe, target.operation().generate(planned.recipe)};
    const Verdict verdict = tester.test(test_case);
    if (verdict.outcome != Outcome::failed) continue;
    // More time than a check allows, so that a busy machine gives the same hints.
    constexpr double kSeconds = 600;
    const FailingCase smallest = shrink(tester, source, {test_case, verdict.finding}, kSeconds);
    std::vector<std::string> hints = diagnose(tester, source, smallest, kSeconds);
    hints.push_back(smallest.finding.where);
    return hints;
  }
  ADD_FAILURE() << family << " does not show the fault";
  return {};
}

Probing probing_of(Fault fault, const std::string& overrides = "{}", const Settings& fixed = {}) {
  const Target target =
      make_target(kernel_of(emulated_prefill(), "emulated", {.fault = fault}), overrides);
  LocalRunner runner(target);
  const RecipeSource source(target.declaration, {.variants = target.declaration.variants});
  return probe_conventions(Tester(target, runner), source, fixed);
}

TEST(Diagnosis, NamesTheConventionAndItsFlag) {
  EXPECT_THAT(hints_for(Fault::tiled_heads, "head-groups"),
              Contains(HasSubstr("passes with --convention heads=tiled")));
  EXPECT_THAT(hints_for(Fault::linear_gate, "slow-decay"),
              Contains(HasSubstr("passes with --convention gate=linear")));
  EXPECT_THAT(hints_for(Fault::clamped_norm, "faint-rows"),
              Contains(HasSubstr("--convention norm=max")));
}

TEST(Diagnosis, NamesACommonSlip) {
  EXPECT_THAT(hints_for(Fault::scale_ignored, "options"),
              Contains(HasSubstr("--domain scale=default")));
  EXPECT_THAT(hints_for(Fault::l2norm_ignored, "options"), Contains(HasSubstr("ignores l2norm")));
  EXPECT_THAT(hints_for(Fault::epsilon_on_mean, "faint-rows"),
              Contains(HasSubstr("mean of squares")));
  EXPECT_THAT(hints_for(Fault::updates_reversed, "updates"), Contains(HasSubstr("last to first")));
}

TEST(Diagnosis, SaysWhereAnErrorStartsAndWhatItNeedsAndInventsNoExplanation) {
  const auto hints = hints_for(Fault::chunk_decay_early, "ordinary");
  EXPECT_THAT(hints, Contains(HasSubstr("starts at final_state")));
  EXPECT_THAT(hints, Contains(HasSubstr("it passes with gate=false")));
  EXPECT_THAT(hints, Contains(testing::ContainsRegex("passes on those of .*no-decay")));
  EXPECT_THAT(hints, Not(Contains(HasSubstr("--"))));
  // On one token this is a mere factor, but another one for each query.
  EXPECT_THAT(hints_for(Fault::query_not_normalised, "options"),
              Not(Contains(HasSubstr("has scale"))));
}

TEST(Probing, FindsOnlyWhatDiffersFromTheDeclaration) {
  EXPECT_EQ(to_string(probing_of(Fault::none).conventions), "");
  EXPECT_EQ(to_string(probing_of(Fault::tiled_heads).conventions), "heads=tiled");
  EXPECT_EQ(to_string(probing_of(Fault::tiled_heads, R"({"variants": 4})").conventions),
            "heads=tiled");
  EXPECT_EQ(to_string(probing_of(Fault::none, R"({"conventions": {"state": "vk"}})").conventions),
            "state=kv");
}

TEST(Probing, SaysWhenNoChoiceFits) {
  const Probing transposed = probing_of(Fault::transposed_final_state);
  EXPECT_THAT(transposed.unsettled, Contains("state"));
  EXPECT_THAT(transposed.failure, HasSubstr("final_state"));
  EXPECT_THAT(probing_of(Fault::tiled_heads, "{}", {{"heads", std::string("grouped")}}).unsettled,
              Contains("heads"));
}

}  // namespace
}  // namespace assay::fuzz
