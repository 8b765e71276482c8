#include "assay/fuzz/delta/planted_faults.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "assay/fuzz/delta/suites.h"
#include "assay/properties/arbitrary_case.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/delta/facts.h"
#include "assay/properties/delta/handover.h"
#include "assay/properties/engine/check.h"
#include "assay/properties/engine/shrink.h"
#include "assay/report/text.h"

namespace assay::fuzz {
namespace {

using namespace std::string_literals;

Target target_of(const Emulation& emulation,
                 const EmulatedOperation& operation = emulated_prefill(),
                 const std::string& overrides = "{}") {
  return make_target(kernel_of(operation, "emulated", emulation), overrides);
}

TEST(Emulation, PassesWithoutAFault) {
  for (const EmulatedOperation* operation :
       {&emulated_prefill(), &emulated_backward(), &emulated_decode()}) {
    const Report report = check(target_of({.precision = operation->precision}, *operation));
    EXPECT_EQ(report.status(true), Status::passed) << to_text(report);
    EXPECT_EQ(report.strictest_precision, name_of(operation->precision));
  }
}

// On these cases the verdict sees nothing, so the catch is the property's own. A graph needs a
// device, and has its fault in the tester's test.
void expect_each_property_to_catch(const EmulatedOperation& operation, const Settings& knobs) {
  const std::map<std::string, Fault> faults{{"causal", Fault::anchored_on_last_row},
                                            {"anticausal", Fault::chunk_wide_upstream_scale},
                                            {"loss-scale", Fault::upstream_through_fp16},
                                            {"packed-separate", Fault::lone_sequence_drops_state},
                                            {"split-whole", Fault::short_call_drops_state},
                                            {"norm-bound", Fault::zero_values_skipped},
                                            {"batch-invariant", Fault::chunk_follows_batch},
                                            {"deterministic", Fault::order_varies},
                                            {"fresh-offsets", Fault::offsets_cached},
                                            {"fresh-contents", Fault::gates_cached}};
  for (const Property& property : find_operation(operation.op, operations()).properties) {
    if (property.name == "graph") continue;
    const Target target =
        target_of({.fault = faults.at(property.name), .precision = operation.precision}, operation);
    LocalRunner runner(target);
    const Case test_case = case_of(
        target.declaration, "ordinary",
        knobs.with(
            {{"updates", int64_t{1}}, {"packed", true}, {"gate", true}, {"dtype", "fp32"s}}));
    const Verdict verdict = Tester(target, runner).test(test_case, {.property = property.name});
    EXPECT_EQ(verdict.finding.check, property.name)
        << operation.op << ": " << verdict.finding.summary;
    if (verdict.finding.summary.find("rounding explains") == std::string::npos) continue;
    EXPECT_THAT(verdict.finding.where, testing::StartsWith("starts at"));
  }
}

TEST(PlantedFaults, EachPropertyCatchesOneThatTheVerdictMisses) {
  const Settings sequences{{"lengths", Integers{100, 90}}, {"initial_state", true}};
  expect_each_property_to_catch(emulated_prefill(), sequences);
  expect_each_property_to_catch(emulated_backward(), sequences);
  expect_each_property_to_catch(emulated_decode(), {{"lengths", Integers{2, 3}},
                                                    {"pool_type", "fp32"s},
                                                    {"raw_gates", false},
                                                    {"fresh", false},
                                                    {"speculative", false},
                                                    {"padding", "none"s},
                                                    {"calls", int64_t{1}}});
}

TEST(PlantedFaults, EachFactOfTheTheoryCatchesOne) {
  const std::map<std::string, Fault> faults{
      {"gradient-step", Fault::beta_clamped},   {"two-updates", Fault::updates_reversed},
      {"rank", Fault::short_call_drops_state},  {"norm-bound", Fault::updates_added},
      {"distance", Fault::beta_clamped},        {"not-additive", Fault::updates_added},
      {"eigenvalues", Fault::updates_added},    {"equal-keys", Fault::updates_added},
      {"orthogonal-keys", Fault::beta_clamped}, {"rotation", Fault::beta_clamped},
      {"effective-rank", Fault::narrow_state}};
  for (const auto& fact : delta::facts()) {
    const Target target =
        target_of({.fault = faults.at(fact.first), .precision = PrecisionClass::fp32});
    EXPECT_TRUE(finds_counterexample([&] { fact.second(delta::Subject::kernel(target)); }))
        << fact.first;
  }
}

TEST(PlantedFaults, ADecodeStepThatMisreadsThePoolBreaksTheHandover) {
  const Target decode = target_of({.fault = Fault::transposed_state}, emulated_decode());
  EXPECT_NE(delta::fault_in_handover(target_of({}), decode), std::nullopt);
  EXPECT_EQ(delta::fault_in_handover(target_of({}), target_of({}, emulated_decode())),
            std::nullopt);
}

TEST(PlantedFaults, ShrinkToTheirEssence) {
  const std::map<Fault, std::string> smallest{
      {Fault::chunk_decay_early,
       "1 sequence of 3 tokens, 1 head, K = V = 4, bf16, g, initial_state"},
      {Fault::tiled_heads, "1 sequence of 1 token, 4 heads on 2 key heads, K = V = 4, bf16"},
      {Fault::updates_reversed, "1 sequence of 1 token, 1 head, K = V = 4, n = 2, bf16"}};
  for (const auto& [fault, phrase] : smallest) {
    const Report report = check(target_of({.fault = fault}), {.stop_at_failure = true});
    ASSERT_EQ(report.failures.size(), 1U);
    EXPECT_EQ(report.failures[0].smallest_case, phrase);
  }
}

TEST(PlantedFaults, ANarrowStatePassesOnceItIsDeclared) {
  const Target target = target_of({.fault = Fault::narrow_state}, emulated_prefill(),
                                  R"({"precision": "narrow-state"})");
  const Report report = check(target, {.families = {"weak-writes", "ordinary", "empty"}});
  EXPECT_EQ(report.strictest_precision, "narrow-state") << to_text(report);
}

}  // namespace
}  // namespace assay::fuzz
