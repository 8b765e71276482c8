#include "assay/properties/engine/shrink.h"

#include <algorithm>
#include <set>
#include <utility>

#include "assay/core/stopwatch.h"

namespace assay {
namespace {

class Shrinker {
 public:
  Shrinker(const Examiner& examiner, const RecipeSource& source, FailingCase failing,
           double seconds)
      : examiner_(examiner),
        contract_(examiner.target().contract()),
        source_(source),
        best_(std::move(failing)),
        seconds_(seconds),
        // Shrinking would otherwise end just over the limit, on a case that convinces nobody.
        clear_margin_(std::min(best_.finding.budgets, 2 * kBudgetLimit)) {}

  FailingCase run() {
    while (best_.test_case.generated && (shrink_sizes() || simplify_knobs())) {
    }
    while (cut()) {
    }
    return best_;
  }

 private:
  bool has_time() const { return watch_.seconds() < seconds_; }
  const Settings& knobs() const { return best_.test_case.recipe.knobs; }

  bool changes_variant(const Settings& from, const Settings& to) const {
    return source_.keeps_variants() && knobs_costing(contract_, from, KnobCost::recompiles) !=
                                           knobs_costing(contract_, to, KnobCost::recompiles);
  }

  bool adopt_if_failing(Case candidate) {
    const Verdict verdict = examiner_.examine(candidate, {.property = best_.finding.check});
    const Finding& finding = verdict.finding;
    if (verdict.outcome != Outcome::failed || finding.check != best_.finding.check ||
        (finding.budgets > 0 && finding.budgets < clear_margin_)) {
      return false;
    }
    best_ = {std::move(candidate), finding};
    return true;
  }

  bool try_knobs(const Settings& candidate) {
    if (!has_time() || candidate == knobs() || changes_variant(knobs(), candidate) ||
        source_.objection(candidate) || !tried_.insert(to_string(candidate)).second) {
      return false;
    }
    Recipe recipe = best_.test_case.recipe;
    recipe.knobs = candidate;
    return adopt_if_failing({.recipe = recipe, .calls = contract_.generate(recipe)});
  }

  bool shrink_sizes() {
    std::vector<Settings> candidates = contract_.smaller(knobs());
    // A stretched size lies far above the knob's choices.
    const Axis* axis = contract_.family(best_.test_case.recipe.family)->stretches;
    if (axis != nullptr && !axis->set) {
      candidates.push_back(knobs().with({{axis->name, knobs().integer(axis->name) / 2 + 1}}));
    }
    return std::ranges::any_of(candidates,
                               [&](const Settings& candidate) { return try_knobs(candidate); });
  }

  bool simplify_knobs() {
    const Family* family = contract_.family(best_.test_case.recipe.family);
    bool simplified = false;
    for (const Knob& knob : contract_.outline().knobs) {
      const Value current = knobs().at(knob.name);
      if (family->needs.has(knob.name) || std::holds_alternative<Integers>(current)) continue;
      for (const Value& choice : knob.choices) {
        const bool is_size = std::holds_alternative<int64_t>(choice);
        if (same_value(choice, current) || (is_size && choice > current)) break;
        if (try_knobs(knobs().with({{knob.name, choice}}))) {
          simplified = true;
          break;
        }
      }
    }
    return simplified;
  }

  bool cut() {
    const Calls calls = best_.test_case.calls;
    for (const auto& make_calls : contract_.cuts(calls)) {
      if (!has_time()) return false;
      Case candidate{.recipe = best_.test_case.recipe, .calls = make_calls(), .generated = false};
      if (changes_variant(contract_.describe(calls.front()),
                          contract_.describe(candidate.calls.front()))) {
        continue;
      }
      if (adopt_if_failing(std::move(candidate))) return true;
    }
    return false;
  }

  const Examiner& examiner_;
  const Contract& contract_;
  const RecipeSource& source_;
  FailingCase best_;
  double seconds_;
  double clear_margin_;
  Stopwatch watch_;
  std::set<std::string> tried_;
};

}  // namespace

FailingCase shrink(const Examiner& examiner, const RecipeSource& source, FailingCase failing,
                   double seconds) {
  return Shrinker(examiner, source, std::move(failing), seconds).run();
}

}  // namespace assay
