#include "assay/properties/engine/diagnosis.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "assay/core/error.h"
#include "assay/core/stopwatch.h"
#include "assay/properties/engine/probing.h"
#include "assay/properties/engine/repeater.h"
#include "assay/properties/engine/slips.h"
#include "assay/report/text.h"

namespace assay {
namespace {

using Names = std::vector<std::string>;

std::string listed(const Names& names) {
  constexpr size_t kMost = 5;
  if (names.size() <= kMost + 1) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(names.begin(), names.begin() + kMost, ", "),
                     names.size() - kMost);
}

bool same_inputs(const Calls& a, const Calls& b) {
  return std::ranges::equal(a, b, [](const Call& x, const Call& y) {
    return x.options == y.options &&
           std::ranges::equal(x.inputs, y.inputs, [](const auto& left, const auto& right) {
             return left.first == right.first && same_bits(left.second, right.second);
           });
  });
}

class Diagnosis {
 public:
  Diagnosis(const Tester& tester, const RecipeSource& source, const FailingCase& failing,
            double seconds)
      : tester_(tester),
        operation_(tester.target().operation()),
        source_(source),
        failing_(failing),
        recipe_(failing.test_case.recipe),
        seconds_(seconds) {}

  Names run() {
    Names hints;
    const auto add = [&](const std::string& hint) {
      if (!hint.empty()) hints.push_back(hint);
    };
    const std::string& check = failing_.finding.check;
    if (check == kRepeated)
      return {
          "the case alone is right: look for an offset of 32 bits, or a grid or a count that grows "
          "too large"};
    // With a transposed state a kernel may also raise an error, or write out of place.
    if (check == "verdict" || check == "error" || check == "guard") add(other_conventions());
    watch_ = {};  // The probes are few, and must not take the time of the rest.
    if (check == "verdict" && hints.empty()) add(slip());
    // A cut case no longer follows from its recipe, and the user's own inputs have none.
    const auto whole = variation(recipe_);
    if (whole && (failing_.test_case.generated || outcome_of(*whole) == Outcome::failed)) {
      add(options_needed());
      add(families_needed(*whole));
    }
    if (operation_.own.advice)
      std::ranges::for_each(operation_.own.advice(failing_.test_case.calls), add);
    if (!has_time()) add(fmt::format("the search for a cause stopped after {:.0f} s", seconds_));
    return hints;
  }

 private:
  bool has_time() const { return watch_.seconds() < seconds_; }

  // Nothing if the kernel must not get such a case, or there is no time for it.
  std::optional<Case> variation(const Recipe& recipe) const {
    if (!has_time() || operation_.family(recipe.family) == nullptr) return std::nullopt;
    try {
      const auto costly = [&](const Recipe& of) {
        return knobs_costing(operation_, of.knobs, KnobCost::recompiles);
      };
      if (source_.objection(recipe.knobs)) return std::nullopt;
      if (source_.keeps_variants() && costly(recipe) != costly(recipe_)) return std::nullopt;
      return Case{.recipe = recipe, .calls = operation_.generate(recipe)};
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  Outcome outcome_of(const Case& test_case) const {
    return tester_.test(test_case, {.property = failing_.finding.check}).outcome;
  }

  std::string other_conventions() const {
    const Settings found = probe_conventions(tester_, source_).conventions;
    if (found.empty()) return "";
    const std::string flags = shell_command(convention_flags(found));
    if (test_with(tester_, found, failing_.test_case).holds()) {
      return fmt::format("another convention explains it: the kernel passes with {}", flags);
    }
    return fmt::format("the kernel follows {}, but that does not explain this case", flags);
  }

  // The slips that the kernel's results fit.
  std::vector<Slip> fitting_slips(const Case& test_case) const {
    const Job job = tester_.job_for(test_case);
    Results results;
    try {
      results = tester_.runner().run(job);
    } catch (const Declined&) {
      return {};
    } catch (const KernelFault&) {
      return {};
    }
    std::vector<Slip> slips = slips_of(operation_, job.calls, results);
    const Precision precision = tester_.target().declaration.precision_for(job.calls);
    std::erase_if(slips, [&](const Slip& slip) {
      if (!has_time()) return true;
      const Judgement judgement = Judge(operation_, slip.calls).judge(results, precision);
      return judgement.finding || !judgement.any_conclusive;
    });
    return slips;
  }

  std::string slip() const {
    std::vector<Slip> slips = fitting_slips(failing_.test_case);
    Recipe reseeded = recipe_;
    ++reseeded.seed;
    // On a tiny case a fitted constant explains almost anything, so it must hold on other values.
    if (const auto other = slips.empty() ? std::nullopt : variation(reseeded)) {
      const std::vector<Slip> confirmed = fitting_slips(*other);
      std::erase_if(slips, [&](const Slip& slip) {
        return std::ranges::find(confirmed, slip.summary, &Slip::summary) == confirmed.end();
      });
    }
    if (slips.empty()) return "";
    const Slip& best = slips.front();
    return fmt::format("here the output is that of a kernel that {}{}", best.summary,
                       best.flag.empty() ? "" : ": if that is meant, declare " + best.flag);
  }

  // The other side of a flag, or the simplest value that the kernel takes.
  std::optional<Value> plainer_value(const Knob& knob) const {
    const Value& current = recipe_.knobs.at(knob.name);
    if (const bool* flag = std::get_if<bool>(&current)) return !*flag;
    if (std::holds_alternative<Integers>(current)) return std::nullopt;
    for (const Value& choice : knob.choices) {
      if (same_value(choice, current)) break;
      if (tester_.target().declaration.domain.allows(knob.name, choice)) return choice;
    }
    return std::nullopt;
  }

  std::string options_needed() const {
    // A cut may have gone past the recipe, to a size that would otherwise pass for a cure.
    const Settings shown = operation_.describe(failing_.test_case.calls.front());
    Names cures;
    for (const Knob& knob : operation_.knobs) {
      const auto value = recipe_.knobs.has(knob.name) ? plainer_value(knob) : std::nullopt;
      if (!value || (shown.has(knob.name) && same_value(shown.at(knob.name), *value))) continue;
      Recipe recipe = recipe_;
      recipe.knobs.set(knob.name, *value);
      const auto other = variation(recipe);
      if (other && outcome_of(*other) == Outcome::passed) {
        cures.push_back(fmt::format("{}={}", knob.name, to_string(*value)));
      }
    }
    return cures.empty() ? "" : fmt::format("it passes with {}", fmt::join(cures, ", or with "));
  }

  // The same sizes and options, with each family's kind of values.
  std::string families_needed(const Case& whole) const {
    Names failing{recipe_.family};
    Names passing;
    std::vector<Calls> seen{whole.calls};
    for (const Family& family : operation_.families) {
      Recipe recipe = recipe_;
      recipe.family = family.name;
      if (recipe.knobs.with(family.needs) != recipe.knobs) continue;
      const auto other = variation(recipe);
      if (!other || std::ranges::any_of(seen, std::bind_front(same_inputs, other->calls))) continue;
      seen.push_back(other->calls);
      const Outcome outcome = outcome_of(*other);
      if (outcome == Outcome::failed) failing.push_back(family.name);
      if (outcome == Outcome::passed) passing.push_back(family.name);
    }
    if (passing.empty()) {
      return failing.size() > 1 ? "at this size it fails on every kind of value that was tried"
                                : "";
    }
    return fmt::format("at this size it fails on the values of {}, and passes on those of {}",
                       listed(failing), listed(passing));
  }

  const Tester& tester_;
  const Operation& operation_;
  const RecipeSource& source_;
  const FailingCase& failing_;
  const Recipe& recipe_;
  double seconds_;
  Stopwatch watch_;
};

}  // namespace

std::optional<std::string> looser_class_hint(const Tester& tester, const FailingCase& failing) {
  if (failing.finding.check != "verdict") return std::nullopt;
  std::optional<std::string> hint;
  verdict_of([&] {
    const Target& target = tester.target();
    const Job job = tester.job_for(failing.test_case);
    hint = Judge(target.operation(), job.calls)
               .looser_class(tester.run(job), target.declaration.precision_for(job.calls));
    return Verdict{};
  });
  return hint;
}

Names diagnose(const Tester& tester, const RecipeSource& source, const FailingCase& failing,
               double seconds) {
  return Diagnosis(tester, source, failing, seconds).run();
}

}  // namespace assay
