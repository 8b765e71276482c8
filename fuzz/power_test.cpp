#include "assay/fuzz/power.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "assay/core/parallel.h"
#include "assay/fuzz/false_alarms.h"
#include "assay/fuzz/tolerances.h"
#include "assay/properties/arbitrary_case.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/check.h"

namespace assay::fuzz {
namespace {

const Suite& prefill() { return suites().front(); }

FaultyKernel fault_named(const std::string& name) {
  return *std::ranges::find(prefill().faults, name, &FaultyKernel::name);
}

TEST(Power, EveryOperationHasASuiteWithTwoFaultsOfEachKind) {
  EXPECT_EQ(suites().size(), operations().size());
  for (const Suite& suite : suites()) {
    std::map<std::string, int> counts;
    for (const FaultyKernel& fault : suite.faults) ++counts[fault.kind];
    for (const auto& [kind, count] : counts) EXPECT_GE(count, 2) << kind;
  }
}

TEST(Power, ADefaultCheckCatchesEveryFaultAndTheMedianCaseIsSmall) {
  const std::map<std::string, int64_t> limits{{"tokens", 130}, {"value_heads", 2}, {"heads", 2}};
  for (const Suite& suite : suites()) {
    std::vector<std::optional<FailingCase>> catches(suite.faults.size());
    // Where checks are slow, the median is that of a sample.
    const auto is_shrunk = [&](size_t i) { return suite.faults[i].family.empty() || i % 6 == 0; };
    parallel_for(std::ssize(catches), [&](int64_t i) {
      catches[i] = first_catch(suite, suite.faults[i], 0, is_shrunk(i), suite.faults[i].family);
    });
    for (size_t i = 0; i < catches.size(); ++i) ASSERT_TRUE(catches[i]) << suite.faults[i].name;
    for (size_t i = catches.size(); i-- > 0;) {
      if (!is_shrunk(i)) catches.erase(catches.begin() + static_cast<int64_t>(i));
    }
    for (const std::string& trait : suite.size_traits) {
      const auto small = std::ranges::count_if(catches, [&](const auto& failing) {
        return suite.operation->describe(failing->test_case.calls.front()).integer(trait) <=
               limits.at(trait);
      });
      EXPECT_GT(2 * small, std::ssize(catches)) << trait;
    }
  }
}

TEST(Power, TheFirstCatchIsThatOfTheCheckItself) {
  for (const char* name : {"transposed-state", "gates-cached"}) {
    const FaultyKernel fault = fault_named(name);
    const Report report = check(make_target(fault.make(PrecisionClass::tensor_core)),
                                {.stop_at_failure = true, .shrink = false});
    ASSERT_EQ(report.failures.size(), 1U);
    const FailingCase failing = first_catch(prefill(), fault, 0, false).value();
    EXPECT_EQ(failing.test_case.recipe.family, report.failures[0].family);
    EXPECT_EQ(failing.finding.summary, report.failures[0].summary);
  }
}

TEST(Power, ARuleIsScoredOnlyOnFaultsThatItsKernelCouldHave) {
  const TestRule& rule = *std::ranges::find(prefill().rules, "ggml", &TestRule::name);
  const RuleScore score = score_rule(
      prefill(), rule,
      {fault_named("tiled-heads"), fault_named("beta-clamped"), fault_named("updates-added")}, 0);
  EXPECT_THAT(score.catches, testing::ElementsAre(Catch::caught, Catch::missed, Catch::left_out));
  EXPECT_EQ(score.false_alarms, 0);
}

TEST(Power, ACaseThatTheSoundKernelFailsCatchesNothing) {
  TestRule rule = *std::ranges::find(prefill().rules, "ggml", &TestRule::name);
  rule.cases = [cases = rule.cases(0)](uint64_t) {
    const auto never = [](const std::string&, const Tensor&, const Tensor&) { return false; };
    return std::vector<RuleCase>{{cases.front().call, never}};
  };
  const RuleScore score = score_rule(prefill(), rule, {fault_named("linear-gate")}, 0);
  EXPECT_THAT(score.catches, testing::ElementsAre(Catch::missed));
  EXPECT_EQ(score.false_alarms, 1);
}

TEST(FalseAlarms, NoCorrectKernelRaisesOne) {
  EXPECT_GE(prefill().correct_kernels.size(), 12U);
  for (const Suite& suite : suites()) {
    int64_t passed = 0;
    for (const KernelRecord& record :
         seek_false_alarms(suite, suite.cases_in_tests, 0, {}, false)) {
      EXPECT_THAT(record.alarms, testing::IsEmpty()) << record.name;
      passed += record.passed;
    }
    // Budgets so wide that nothing is conclusive would raise no alarm either.
    EXPECT_GE(5 * passed, 4 * suite.cases_in_tests) << suite.operation->name;
  }
}

// In these, one rounding of one sum decides the state's error, so lucky models would fail a kernel.
TEST(FalseAlarms, TheModelsCoverSumsInSequenceAndRoundedGateSums) {
  const Target target = make_target(load_kernels("delta-prefill-cpu-chunked").front());
  LocalRunner runner(target);
  const std::map<std::string, Settings> hard{
      {"strong-decay",
       {{"key_dim", int64_t{8}},
        {"value_dim", int64_t{4}},
        {"updates", int64_t{3}},
        {"lengths", Integers{47}}}},
      {"four-keys",
       {{"key_dim", int64_t{145}}, {"value_dim", int64_t{4}}, {"lengths", Integers{4}}}}};
  for (const auto& [family, knobs] : hard) {
    for (uint64_t seed = 0; seed < 300; ++seed) {
      Recipe recipe = RecipeSource(target.declaration, {.seed = seed})
                          .draw(*target.operation().family(family), 0)
                          .recipe.value_or(Recipe{});
      recipe.knobs = recipe.knobs.with(knobs);
      const Verdict verdict =
          Tester(target, runner).test({recipe, target.operation().generate(recipe)});
      ASSERT_EQ(verdict.outcome, Outcome::passed)
          << family << " " << seed << ": " << verdict.finding.summary;
    }
  }
}

// In each case a row or a column has few numbers, whose terms cancel. Some orders add them exactly.
TEST(FalseAlarms, TheModelsCoverEveryOrderOfAFewInputs) {
  struct Hard {
    std::string op;
    int64_t tokens;
    int64_t span;
    int64_t width;
    uint64_t seed;
  };
  for (const Hard& hard :
       std::vector<Hard>{{"ncp.pool", 9, 8, 1024, 1285356989723841},
                         {"ncp.pool", 9, 8, 1024, 91008801291087},
                         {"ncp.shift_backward", 64, 4, 1, 672797164419760},
                         {"ncp.inject_backward", 9, 3, 1024, 4633842020306936}}) {
    const Settings knobs{{"dtype", std::string("fp32")},
                         {"lengths", Integers{hard.tokens}},
                         {"span", hard.span},
                         {"width", hard.width}};
    const auto suite =
        std::ranges::find(suites(), hard.op, [](const Suite& of) { return of.operation->name; });
    for (const auto& make : suite->correct_kernels) {
      const Target target = make_target(make());
      LocalRunner runner(target);
      const Verdict verdict =
          Tester(target, runner)
              .test(case_of(target.declaration, "model-sizes", knobs, 0, hard.seed));
      EXPECT_EQ(verdict.outcome, Outcome::passed) << hard.op << ": " << verdict.finding.summary;
    }
  }
}

TEST(FalseAlarms, AFailureIsCounted) {
  Suite suite = prefill();
  suite.correct_kernels = {
      [] { return fault_named("scales-query-in-place").make(PrecisionClass::fp32); }};
  EXPECT_THAT(seek_false_alarms(suite, 1, 0).at(0).alarms,
              testing::ElementsAre(testing::HasSubstr("changed its input q")));
}

TEST(Tolerances, FollowTheirFormulasAndRefuseNaN) {
  const Tensor truth(DType::fp64, {2}, {3, 4});
  const Tensor near(DType::fp64, {2}, {3, 4.5});
  EXPECT_DOUBLE_EQ(relative_distance(near, truth), 0.1);
  EXPECT_EQ(largest_difference(near, truth), 0.5);
  EXPECT_TRUE(within_sum(near, truth, 0.11, 0.11));
  EXPECT_FALSE(within_either(near, truth, 0.11));
  const Tensor broken(DType::fp64, {2}, {NAN, 4});
  EXPECT_TRUE(std::isnan(relative_distance(broken, truth)));
  EXPECT_TRUE(std::isnan(largest_difference(broken, truth)));
  EXPECT_FALSE(within_sum(broken, truth, 1, 1) || within_either(broken, truth, 1));
}

}  // namespace
}  // namespace assay::fuzz
