#include "assay/properties/arbitrary_case.h"

#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <algorithm>

#include "assay/properties/engine/draw.h"
#include "assay/properties/engine/tester.h"

namespace assay {

Case arbitrary_case(const Declaration& declaration, double most_bytes) {
  const auto any_below = [](size_t bound) {
    return *rc::gen::resize(rc::kNominalSize,
                            rc::gen::inRange<int64_t>(0, static_cast<int64_t>(bound)));
  };
  const Operation& operation = *declaration.operation;
  const RecipeSource source(declaration, {.seed = *rc::gen::arbitrary<uint64_t>()});
  const std::vector<Family>& families = operation.families;
  const Family& family = families[any_below(families.size())];
  const Drawn drawn = source.draw(family, any_below(64));
  RC_PRE(drawn.recipe.has_value());

  Recipe recipe = drawn.recipe.value_or(Recipe{});
  if (recipe.knobs.has("lengths")) {
    int64_t longest = 0;
    for (const Value& usual : operation.knob("lengths")->choices)
      longest = std::max(longest, std::ranges::max(std::get<Integers>(usual)));
    Integers lengths(1 + any_below(3));
    for (int64_t& length : lengths) length = any_below(1 + any_below(longest + 1) + any_below(2));
    recipe.knobs.set("lengths", lengths);
  }
  RC_PRE(!source.objection(recipe.knobs));
  RC_PRE(operation.bytes(recipe.knobs) <= most_bytes);
  RC_PRE(family.stretches.empty());  // A hundred of those would take minutes.
  RC_LOG() << recipe.family << ", seed " << recipe.seed << ": " << to_string(recipe.knobs) << "\n";
  return {.recipe = recipe, .calls = operation.generate(recipe)};
}

Case case_of(const Declaration& declaration, const std::string& family, const Settings& knobs,
             int64_t index, std::optional<uint64_t> seed) {
  const Operation& operation = *declaration.operation;
  Recipe recipe =
      RecipeSource(declaration, {}).draw(*operation.family(family), index).recipe.value();
  recipe.knobs = recipe.knobs.with(knobs);
  recipe.seed = seed.value_or(recipe.seed);
  return {.recipe = recipe, .calls = operation.generate(recipe)};
}

bool finds_counterexample(const std::function<void()>& property) {
  rc::detail::TestParams parameters;
  parameters.disableShrinking = true;
  parameters.maxSuccess = 2000;  // Some faults show in one draw of a hundred.
  rc::detail::TestListenerAdapter silent;
  return rc::detail::checkTestable([&] { property(); }, rc::detail::TestMetadata{}, parameters,
                                   silent)
      .is<rc::detail::FailureResult>();
}

bool holds_on_arbitrary_cases(const Target& target) {
  LocalRunner runner(target);
  int passed = 0;
  const bool held = rc::check(target.name() + " has every property", [&] {
    const Verdict verdict =
        Tester(target, runner)
            .test(arbitrary_case(target.declaration, 4e6), {.all_properties = true});
    if (verdict.outcome == Outcome::failed)
      RC_FAIL(verdict.finding.summary + "; " + verdict.finding.where);
    RC_PRE(verdict.holds());
    ++passed;
  });
  return held && passed > 0;
}

}  // namespace assay
