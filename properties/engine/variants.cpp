#include "assay/properties/engine/variants.h"

#include <algorithm>

namespace assay {
namespace {

bool agrees(const Settings& variant, const Settings& fixed) {
  return std::ranges::all_of(fixed, [&](const auto& item) {
    return !variant.has(item.first) || same_value(variant.at(item.first), item.second);
  });
}

}  // namespace

Settings knobs_costing(const Operation& operation, const Settings& knobs, KnobCost cost) {
  Settings costly;
  for (const auto& [name, value] : knobs) {
    const Knob* knob = operation.knob(name);
    if (knob != nullptr && knob->cost >= cost) costly.set(name, value);
  }
  return costly;
}

std::vector<Value> usual_values(const Knob& knob, const Domain& domain) {
  const auto allowed = [&](const Value& value) { return domain.allows(knob.name, value); };
  const bool has_usual = std::ranges::any_of(knob.usual, allowed);
  return domain.choose_from(knob.name, has_usual ? knob.usual : knob.choices);
}

Variants::Variants(const Declaration& declaration, int64_t count)
    : operation_(*declaration.operation) {
  for (Settings variant : operation_.variants) {
    if (std::ssize(variants_) >= count) return;
    for (const Knob& knob : operation_.knobs) {
      if (!variant.has(knob.name) || declaration.domain.allows(knob.name, variant.at(knob.name)))
        continue;
      const std::vector<Value> values = usual_values(knob, declaration.domain);
      variant.set(knob.name, values[variants_.size() % values.size()]);
    }
    if (std::ranges::find(variants_, variant) == variants_.end()) variants_.push_back(variant);
  }
}

Settings Variants::apply(const Settings& knobs, const Settings& fixed, int64_t turn,
                         bool lightest) const {
  const auto as = [&](const Settings& variant) { return knobs.with(variant).with(fixed); };
  if (variants_.empty()) return as({});
  const auto seconds = [&](const Settings& variant) {
    return operation_.seconds_to_judge(as(variant));
  };
  if (lightest) return as(*std::ranges::min_element(variants_, {}, seconds));
  // A real model's shape is for the short cases.
  constexpr double kQuickSeconds = 0.3;
  const double most_seconds = std::max(kQuickSeconds, 4 * seconds(variants_.front()));
  for (size_t i = 0; i < variants_.size(); ++i) {
    const Settings& variant = variants_[(turn + i) % variants_.size()];
    if (agrees(variant, fixed) && seconds(variant) <= most_seconds) return as(variant);
  }
  // Whatever must be compiled anew is then compiled for one variant only.
  return as(variants_.front());
}

}  // namespace assay
