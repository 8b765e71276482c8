#include "assay/properties/engine/plan.h"

#include <algorithm>

#include "assay/core/error.h"
#include "assay/properties/engine/repeater.h"

namespace assay {

std::vector<const Family*> select_families(const Operation& operation,
                                           const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (operation.family(name) == nullptr) {
      reject("{} has no family '{}': `assay list {}` shows them", operation.name, name,
             operation.name);
    }
  }
  std::vector<const Family*> families;
  for (const Family& family : operation.families) {
    if (names.empty() || std::ranges::find(names, family.name) != names.end()) {
      families.push_back(&family);
    }
  }
  return families;
}

Plan make_plan(const RecipeSource& source, const std::vector<const Family*>& families,
               int64_t round) {
  // Properties cost about eight more calls, so only some cases get them.
  constexpr int kCasesPerPropertyCase = 3;
  int64_t turns = 0;
  for (const Family* family : families) turns = std::max(turns, source.cases_of(*family));

  Plan plan;
  for (int64_t turn = 0; turn < turns; ++turn) {
    for (const Family* family : families) {
      const int64_t cases = source.cases_of(*family);
      // One size that does not fit says nothing of an axis's others.
      const bool is_hopeless = plan.left_out.contains(family->name) && family->stretches.empty();
      if (turn >= cases || is_hopeless) continue;
      const Drawn drawn = source.draw(*family, round * cases + turn);
      if (drawn.recipe) {
        const bool with_properties = family->has_properties && turn % kCasesPerPropertyCase == 0;
        plan.cases.push_back({*drawn.recipe, with_properties});
        plan.left_out.erase(family->name);
      } else if (turn == 0) {
        plan.left_out[family->name] = drawn.reason;
      }
    }
  }
  // They take the longest, and a fault that other families show is found and shrunk sooner there.
  std::ranges::stable_partition(plan.cases, [&](const PlannedCase& planned) {
    return (*std::ranges::find(families, planned.recipe.family, &Family::name))->stretches.empty();
  });
  // An illegal access there can leave the device unusable.
  std::ranges::stable_partition(plan.cases, [](const PlannedCase& planned) {
    return !planned.recipe.knobs.has(kRepeatedPast);
  });
  return plan;
}

Plan rest_of(Plan plan, std::span<const PlannedCase> done) {
  for (const PlannedCase& earlier : done) {
    const std::string& family = earlier.recipe.family;
    plan.left_out.erase(family);
    const auto first = std::ranges::find(
        plan.cases, family, [](const PlannedCase& planned) { return planned.recipe.family; });
    if (first != plan.cases.end()) plan.cases.erase(first);
  }
  return plan;
}

}  // namespace assay
