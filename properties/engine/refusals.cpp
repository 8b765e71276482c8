#include "assay/properties/engine/refusals.h"

#include <fmt/core.h>

#include <algorithm>

namespace assay {

void Refusals::add(const std::string& reason) {
  std::string wording = reason;
  std::erase_if(wording, [](char letter) { return letter >= '0' && letter <= '9'; });
  ++by_wording_.try_emplace(wording, Entry{reason}).first->second.cases;
}

std::vector<std::string> Refusals::notes() const {
  constexpr size_t kMostNotes = 4;
  std::vector<std::string> lines;
  for (const auto& [wording, entry] : by_wording_) {
    if (lines.size() == kMostNotes) break;
    lines.push_back(fmt::format("the kernel refused {} case{}, which is no failure: {}",
                                entry.cases, entry.cases == 1 ? "" : "s", entry.first));
  }
  return lines;
}

std::vector<Recipe> nearer_the_example(const Declaration& declaration, const Recipe& refused) {
  constexpr double kMostSeconds = 6;
  const Operation& operation = *declaration.operation;
  const Family* family = operation.family(refused.family);
  if (family == nullptr) return {};
  std::vector<const Axis*> others;
  for (const Axis& axis : operation.axes) {
    const Settings& example = operation.example;
    if (example.has(axis.name) && example.at(axis.name) != refused.knobs.at(axis.name) &&
        declaration.domain.allows(axis.name, example.at(axis.name)) &&
        axis.name != family->stretches) {
      others.push_back(&axis);
    }
  }
  // Kernels are most particular about widths.
  std::ranges::stable_sort(others, std::greater{}, &Axis::role);
  std::vector<Recipe> recipes;
  const auto add = [&](const Settings& changes) {
    Recipe recipe = refused;
    recipe.knobs = refused.knobs.with(changes);
    if (operation.seconds_to_judge(recipe.knobs) <= kMostSeconds) recipes.push_back(recipe);
  };
  for (const Axis* axis : others) add({{axis->name, operation.example.at(axis->name)}});
  Settings together;
  for (const Axis* axis : others) {
    together.set(axis->name, operation.example.at(axis->name));
    if (axis != others.front()) add(together);
  }
  return recipes;
}

}  // namespace assay
