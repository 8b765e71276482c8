#include "assay/properties/engine/shrink.h"

#include <algorithm>
#include <set>
#include <utility>

#include "assay/core/stopwatch.h"
#include "assay/properties/engine/repeater.h"
#include "assay/properties/engine/smaller.h"

namespace assay {
namespace {

class Shrinker {
 public:
  Shrinker(const Tester& tester, const RecipeSource& source, FailingCase failing, double seconds)
      : tester_(tester),
        operation_(tester.target().operation()),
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
    return source_.keeps_variants() && knobs_costing(operation_, from, KnobCost::recompiles) !=
                                           knobs_costing(operation_, to, KnobCost::recompiles);
  }

  bool adopt_if_failing(Case candidate) {
    const Verdict verdict = tester_.test(candidate, {.property = best_.finding.check});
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
    return adopt_if_failing({.recipe = recipe, .calls = operation_.generate(recipe)});
  }

  bool shrink_sizes() {
    std::vector<Settings> candidates = smaller_knobs(operation_, knobs());
    // A stretched size lies far above the knob's choices.
    const std::string& name = operation_.family(best_.test_case.recipe.family)->stretches;
    if (!name.empty() && !operation_.axis(name)->set) {
      const int64_t step = operation_.axis(name)->multiple_of;
      candidates.push_back(knobs().with({{name, (knobs().integer(name) / 2 / step + 1) * step}}));
    }
    return std::ranges::any_of(candidates,
                               [&](const Settings& candidate) { return try_knobs(candidate); });
  }

  bool simplify_knobs() {
    const Family* family = operation_.family(best_.test_case.recipe.family);
    bool simplified = false;
    for (const Knob& knob : operation_.knobs) {
      // A saved case may be older than the knob.
      if (!knobs().has(knob.name)) continue;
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
    for (const auto& make_calls : cuts_of(operation_, calls)) {
      if (!has_time()) return false;
      Case candidate{.recipe = best_.test_case.recipe, .calls = make_calls(), .generated = false};
      if (changes_variant(operation_.describe(calls.front()),
                          operation_.describe(candidate.calls.front()))) {
        continue;
      }
      if (adopt_if_failing(std::move(candidate))) return true;
    }
    return false;
  }

  const Tester& tester_;
  const Operation& operation_;
  const RecipeSource& source_;
  FailingCase best_;
  double seconds_;
  double clear_margin_;
  Stopwatch watch_;
  std::set<std::string> tried_;
};

}  // namespace

FailingCase shrink(const Tester& tester, const RecipeSource& source, FailingCase failing,
                   double seconds) {
  // It is small already, and a smaller one would only be repeated more often.
  if (failing.finding.check == kRepeated) return failing;
  if (tester.runner().has_lost_device()) return failing;
  return Shrinker(tester, source, std::move(failing), seconds).run();
}

}  // namespace assay
