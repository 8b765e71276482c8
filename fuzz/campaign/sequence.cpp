#include "assay/fuzz/campaign/sequence.h"

#include <algorithm>
#include <utility>

#include "assay/core/stopwatch.h"

#include "assay/properties/engine/smaller.h"

namespace assay::fuzz {
namespace {

std::vector<Sequence> smaller_sequences(const Operation& operation, const RecipeSource& source,
                                        const Sequence& sequence) {
  std::vector<Sequence> candidates;
  for (int64_t i = 0; i < std::ssize(sequence); ++i) {
    Sequence& fewer = candidates.emplace_back(sequence);
    fewer.erase(fewer.begin() + i);
  }
  for (size_t i = 0; i < sequence.size(); ++i) {
    for (const Settings& knobs : smaller_knobs(operation, sequence[i].knobs)) {
      if (source.objection(knobs)) continue;
      // Recipes of one shape shrink together first, since the fault may need them alike.
      Sequence together = sequence;
      int alike = 0;
      for (Recipe& recipe : together) {
        if (recipe.knobs != sequence[i].knobs) continue;
        recipe.knobs = knobs;
        ++alike;
      }
      if (alike > 1) candidates.push_back(together);
      candidates.emplace_back(sequence)[i].knobs = knobs;
    }
  }
  return candidates;
}

}  // namespace

Case case_of(const Operation& operation, const Sequence& sequence) {
  Case result{.recipe = sequence.front(), .generated = sequence.size() == 1};
  for (const Recipe& recipe : sequence) {
    for (Call& call : operation.generate(recipe)) result.calls.push_back(std::move(call));
  }
  return result;
}

FailingCase shrink_sequence(const Tester& tester, const RecipeSource& source, Sequence sequence,
                            Finding finding, double seconds) {
  const Operation& operation = tester.target().operation();
  const Stopwatch watch;
  const double clear_margin = std::min(finding.budgets, 2 * kBudgetLimit);
  const auto adopt_if_failing = [&](const Sequence& candidate) {
    if (watch.seconds() > seconds) return false;
    const Verdict verdict = tester.test(case_of(operation, candidate));
    if (verdict.outcome != Outcome::failed || verdict.finding.check != finding.check ||
        (verdict.finding.budgets > 0 && verdict.finding.budgets < clear_margin)) {
      return false;
    }
    sequence = candidate;
    finding = verdict.finding;
    return true;
  };
  while (sequence.size() > 1 &&
         std::ranges::any_of(smaller_sequences(operation, source, sequence), adopt_if_failing)) {
  }
  return {case_of(operation, sequence), finding};
}

}  // namespace assay::fuzz
