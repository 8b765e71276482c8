#include "assay/fuzz/delta/planted_faults.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "assay/properties/catalogue.h"
#include "assay/properties/engine/check.h"
#include "assay/properties/engine/shrink.h"
#include "assay/report/text.h"

namespace assay::fuzz {
namespace {

Target target_of(Emulation& emulation) {
  return make_target({emulated_kernel("emulated", emulation)});
}

Case case_of(const Target& target, const std::string& family, const Settings& knobs) {
  const Contract& contract = target.contract();
  const Drawn drawn = RecipeSource(target.declaration, {}).draw(*contract.family(family), 0);
  Recipe recipe = drawn.recipe.value_or(Recipe{});
  recipe.knobs = recipe.knobs.with(knobs);
  return {.recipe = recipe, .calls = contract.generate(recipe)};
}

TEST(Emulation, PassesWithoutAFault) {
  for (Emulation emulation :
       {Emulation{}, Emulation{.chunk_rows = 16, .order = Order::backwards}}) {
    const Report report = check(target_of(emulation));
    EXPECT_EQ(report.status(true), Status::passed) << to_text(report);
    EXPECT_EQ(report.strictest_precision, "tensor-core");
  }
}

// On these cases the verdict sees nothing, so the catch is the property's own. A graph needs a
// device, and has its fault in the examiner's test.
TEST(PlantedFaults, EachPropertyCatchesOneThatTheVerdictMisses) {
  const std::map<std::string, Fault> faults{{"causal", Fault::anchored_on_last_row},
                                            {"packed-separate", Fault::lone_sequence_drops_state},
                                            {"split-whole", Fault::short_call_drops_state},
                                            {"norm-bound", Fault::zero_values_skipped},
                                            {"batch-invariant", Fault::chunk_follows_batch},
                                            {"deterministic", Fault::order_varies},
                                            {"fresh-offsets", Fault::offsets_cached},
                                            {"fresh-contents", Fault::gates_cached}};
  const Settings knobs{{"lengths", Integers{100, 90}},
                       {"updates", int64_t{1}},
                       {"packed", true},
                       {"gate", true},
                       {"initial_state", true},
                       {"dtype", std::string("fp32")}};
  for (const Property& property :
       find_contract("delta.prefill", contracts()).outline().properties) {
    if (property.name == "graph") continue;
    Emulation emulation{.fault = faults.at(property.name)};
    const Target target = target_of(emulation);
    LocalRunner runner(target);
    const Verdict verdict =
        Examiner(target, runner)
            .examine(case_of(target, "ordinary", knobs), {.property = property.name});
    EXPECT_EQ(verdict.finding.check, property.name) << verdict.finding.summary;
  }
}

TEST(PlantedFaults, ShrinkToTheirEssence) {
  const std::map<Fault, std::string> smallest{
      {Fault::chunk_decay_early,
       "1 sequence of 3 tokens, 1 head, K = V = 4, bf16, g, initial_state"},
      {Fault::tiled_heads, "1 sequence of 1 token, 4 heads on 2 key heads, K = V = 4, bf16"},
      {Fault::updates_reversed, "1 sequence of 1 token, 1 head, K = V = 4, n = 2, bf16"}};
  for (const auto& [fault, phrase] : smallest) {
    Emulation emulation{.fault = fault};
    const Report report = check(target_of(emulation), {.stop_at_failure = true});
    ASSERT_EQ(report.failures.size(), 1U);
    EXPECT_EQ(report.failures[0].smallest_case, phrase);
  }
}

TEST(PlantedFaults, ANarrowStatePassesOnceItIsDeclared) {
  Emulation emulation{.fault = Fault::narrow_state};
  const Target target =
      make_target({emulated_kernel("emulated", emulation)}, R"({"precision": "narrow-state"})");
  const Report report = check(target, {.families = {"weak-writes", "ordinary", "empty"}});
  EXPECT_EQ(report.strictest_precision, "narrow-state") << to_text(report);
}

}  // namespace
}  // namespace assay::fuzz
