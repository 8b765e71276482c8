#include "assay/fuzz/pace/planted.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "assay/properties/arbitrary_case.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/check.h"
#include "assay/properties/engine/tester.h"

namespace assay::pace::planted {
namespace {

using namespace std::string_literals;

// The verdict passes the case, so the catch is the property's own. The sound kernel passes both.
void expect_catch(
    const std::string& property, const Planting& planting, const std::string& name,
    const std::string& family, const Settings& knobs,
    const std::function<void(Call&)>& edit = [](Call&) {}) {
  const Fault& fault = *std::ranges::find(planting.faults, name, &Fault::name);
  for (const Run run : {fault.run, planting.sound}) {
    const Target target = make_target(kernel_of(planting, name, run, planting.precision));
    const Settings usual{{"dtype", "fp32"s}, {"gate", true}, {"padding", "none"s}};
    Case test_case = case_of(target.declaration, family, usual.with(knobs));
    std::ranges::for_each(test_case.calls, edit);
    LocalRunner runner(target);
    const Verdict verdict = Tester(target, runner).test(test_case, {.property = property});
    ASSERT_TRUE(verdict.properties.contains(property)) << name << ": " << verdict.finding.summary;
    EXPECT_EQ(verdict.properties.at(property), run == planting.sound) << planting.op << " " << name;
  }
}

TEST(PaceProperties, ThoseOfEqualBitsEachCatchAFault) {
  const Settings batch{{"calls", int64_t{1}}, {"scattered", true}};
  for (const Planting* planting : {&prefill_planting(), &decode_planting()}) {
    expect_catch("batch-invariant", *planting, "order-follows-batch", "slots", batch);
    expect_catch("deterministic", *planting, "order-varies", "slots", batch);
  }
}

// In bf16, a rounding to int8 that is left out hides among the operands' own errors.
TEST(PaceProperties, IntervalInvarianceCatchesAPrefillThatNeverRounds) {
  expect_catch("interval-invariant", prefill_planting(), "never-rounds", "int8",
               {{"dtype", "bf16"s},
                {"lengths", Integers{300}},
                {"key_heads", int64_t{1}},
                {"calls", int64_t{1}}});
}

// A kernel need not promise that property, so the verdict must see such faults too.
TEST(PaceFamilies, ExactRoundingShowsEveryWrongIntervalInBf16) {
  const Planting& planting = prefill_planting();
  for (const std::string name :
       {"rounds-late", "never-rounds", "rounds-once", "counts-from-batch", "interval-ignored"}) {
    const auto run = std::ranges::find(planting.faults, name, &Fault::name)->run;
    const Target target = make_target(kernel_of(planting, name, run, planting.precision),
                                      R"({"promises": [], "domain": {"dtype": "bf16",
                                          "key_dim": 32, "value_dim": 16, "group": 1}})");
    const Report report =
        check(target, {.families = {"exact-rounding"}, .stop_at_failure = true, .shrink = false});
    ASSERT_EQ(report.failures.size(), 1U) << name;
    EXPECT_EQ(report.failures[0].check, "verdict") << name;
  }
}

TEST(PaceProperties, DriftCatchesADecayThatIsLeftOut) {
  expect_catch("drift", decode_planting(), "weak-decay-skipped", "long-run", {{"phases", "empty"s}},
               [](Call& call) { call.inputs.at("g").set(0, -1); });
}

// Two tokens follow the last inner rounding, so an entry that fell the other way is still a step
// off. In the first two cases it is a large entry. In the last it is near a tie at two roundings.
TEST(PaceFalseAlarms, TheModelsCrossTheTiesOfAnInnerRounding) {
  const Settings knobs{{"lengths", Integers{66, 130}},
                       {"interval", int64_t{64}},
                       {"calls", int64_t{1}},
                       {"dtype", "fp32"s}};
  for (const CorrectKernel& kernel : correct_prefills()) {
    const Target target =
        make_target(kernel_of(prefill_planting(), kernel.name, kernel.run, kernel.precision));
    LocalRunner runner(target);
    for (const auto& [index, seed] : {std::pair{33, 177}, {17, 593}, {9, 2265}}) {
      const Verdict verdict =
          Tester(target, runner).test(case_of(target.declaration, "intervals", knobs, index, seed));
      EXPECT_EQ(verdict.outcome, Outcome::passed)
          << kernel.name << " " << seed << ": " << verdict.finding.summary;
    }
  }
}

}  // namespace
}  // namespace assay::pace::planted
