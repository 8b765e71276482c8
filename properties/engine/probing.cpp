#include "assay/properties/engine/probing.h"

#include <algorithm>

namespace assay {
namespace {

std::optional<Case> case_for(const Probe& probe, const Operation& operation,
                             const RecipeSource& source) {
  const Family& family = *operation.family(probe.family);
  Family small{.name = family.name, .summary = {}, .needs = family.needs, .prefers = probe.knobs};
  for (const auto& [name, value] : probe.knobs) {
    if (operation.knob(name) == nullptr) small.prefers.erase(name);
  }
  if (source.keeps_variants()) {
    for (const auto& [name, value] : knobs_costing(operation, probe.knobs, KnobCost::recompiles)) {
      small.prefers.erase(name);
    }
  }
  auto recipe = source.draw(small, 0).recipe;
  if (!recipe) recipe = source.draw(family, 0).recipe;
  if (!recipe) return std::nullopt;
  return Case{.recipe = *recipe, .calls = operation.generate(*recipe)};
}

bool differs(const Settings& settings, const std::string& name, const Value& value) {
  return settings.has(name) && !same_value(settings.at(name), value);
}

// The part of `choice` that differs from `current`, or nothing if it contradicts `fixed`.
std::optional<Settings> change_to(const Settings& choice, const Settings& current,
                                  const Settings& fixed) {
  Settings change;
  for (const auto& [name, value] : choice) {
    if (differs(fixed, name, value)) return std::nullopt;
    if (differs(current, name, value)) change.set(name, value);
  }
  return change;
}

}  // namespace

Verdict test_with(const Tester& tester, const Settings& conventions, const Case& test_case) {
  Target target = tester.target();
  target.declaration.conventions = target.declaration.conventions.with(conventions);
  return Tester(target, tester.runner()).test(test_case);
}

Probing probe_conventions(const Tester& tester, const RecipeSource& source, const Settings& fixed) {
  // A wrong convention is a gross error. Judged finely, a probe could fail on the small effect of a
  // convention that only a later probe finds.
  Target target = tester.target();
  PrecisionClass& level = target.declaration.precision.level;
  level = std::max(level, PrecisionClass::tensor_core);
  target.declaration.class_follows_type = false;
  const Tester lenient(target, tester.runner());

  Probing found;
  for (const Probe& probe : target.operation().probes) {
    const auto test_case = case_for(probe, target.operation(), source);
    if (!test_case) continue;
    const auto verdict_with = [&](const Settings& change) {
      return test_with(lenient, found.conventions.with(change), *test_case);
    };
    const Verdict as_declared = verdict_with({});
    if (as_declared.outcome != Outcome::failed) continue;
    const Settings current = probe.choices.front().with(target.declaration.conventions);
    const bool settled = std::ranges::any_of(probe.choices, [&](const Settings& choice) {
      const auto change = change_to(choice, current, fixed);
      if (!change || change->empty() || !verdict_with(*change).holds()) return false;
      found.conventions = found.conventions.with(*change);
      return true;
    });
    if (settled) continue;
    for (const auto& [name, value] : probe.choices.front()) found.unsettled.push_back(name);
    found.failure = as_declared.finding.summary;
    break;
  }
  return found;
}

std::vector<std::string> convention_flags(const Settings& conventions) {
  std::vector<std::string> words;
  for (const auto& [name, value] : conventions) {
    words.insert(words.end(), {"--convention", name + "=" + to_string(value)});
  }
  return words;
}

}  // namespace assay
