#include "assay/properties/engine/plan.h"

#include <algorithm>

#include "assay/core/error.h"

namespace assay {

std::vector<const Family*> select_families(const Contract& contract,
                                           const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (contract.family(name) == nullptr) {
      reject("{} has no family '{}': `assay list` shows them", contract.name(), name);
    }
  }
  std::vector<const Family*> families;
  for (const Family& family : contract.outline().families) {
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
  int turns = 0;
  for (const Family* family : families) turns = std::max(turns, family->cases);

  Plan plan;
  for (int turn = 0; turn < turns; ++turn) {
    for (const Family* family : families) {
      if (turn >= family->cases || plan.left_out.contains(family->name)) continue;
      const Drawn drawn = source.draw(*family, round * family->cases + turn);
      if (drawn.recipe) {
        const bool with_properties = family->has_properties && turn % kCasesPerPropertyCase == 0;
        plan.cases.push_back({*drawn.recipe, with_properties});
      } else if (turn == 0) {
        plan.left_out[family->name] = drawn.reason;
      }
    }
  }
  return plan;
}

}  // namespace assay
