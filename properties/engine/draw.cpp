#include "assay/properties/engine/draw.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/core/error.h"
#include "assay/core/random.h"
#include "assay/properties/engine/layout.h"

namespace assay {
namespace {

constexpr double kHugeBytes = 256e6;
constexpr int kAttempts = 32;
constexpr int kRelaxedAttempts = 96;
constexpr const char* kOutside = " is outside the kernel's domain";

// A domain may allow each of a batch's lengths, and not their number or their sum. A kernel that
// takes one sequence would then miss a family that merely prefers three.
Family without_preferred_lists(const Family& family) {
  Family relaxed = family;
  for (const auto& [name, value] : family.prefers) {
    if (std::holds_alternative<Integers>(value)) relaxed.prefers.erase(name);
  }
  return relaxed;
}

bool agrees(const Settings& variant, const Settings& fixed) {
  return std::ranges::all_of(fixed, [&](const auto& item) {
    return !variant.has(item.first) || same_value(variant.at(item.first), item.second);
  });
}

}  // namespace

Settings knobs_costing(const Contract& contract, const Settings& knobs, KnobCost cost) {
  Settings costly;
  for (const auto& [name, value] : knobs) {
    const Knob* knob = contract.knob(name);
    if (knob != nullptr && knob->cost >= cost) costly.set(name, value);
  }
  return costly;
}

RecipeSource::RecipeSource(const Declaration& declaration, const Options& options)
    : declaration_(declaration), contract_(*declaration.contract), options_(options) {
  choose_variants();
}

std::vector<Value> RecipeSource::usual_values(const Knob& knob) const {
  const Domain& domain = declaration_.domain;
  const auto allowed = [&](const Value& value) { return domain.allows(knob.name, value); };
  const bool has_usual = std::ranges::any_of(knob.usual, allowed);
  return domain.choose_from(knob.name, has_usual ? knob.usual : knob.choices);
}

void RecipeSource::choose_variants() {
  for (Settings variant : contract_.outline().variants) {
    if (std::ssize(variants_) >= options_.variants) return;
    for (const Knob& knob : contract_.outline().knobs) {
      if (!variant.has(knob.name) || declaration_.domain.allows(knob.name, variant.at(knob.name))) {
        continue;
      }
      const std::vector<Value> values = usual_values(knob);
      variant.set(knob.name, values[variants_.size() % values.size()]);
    }
    if (std::ranges::find(variants_, variant) == variants_.end()) variants_.push_back(variant);
  }
}

Settings RecipeSource::family_knobs(const Family& family, int64_t index) const {
  Settings knobs;
  for (const auto& [name, value] : family.prefers) {
    if (declaration_.domain.allows(name, value)) knobs.set(name, value);
  }
  for (const auto& [name, values] : family.follows) {
    const Value& value = values[index % std::ssize(values)];
    if (declaration_.domain.allows(name, value)) knobs.set(name, value);
  }
  for (const auto& [name, all_values] : family.sweeps) {
    std::vector<Value> values;
    const Domain& domain = declaration_.domain;
    std::ranges::copy_if(all_values, std::back_inserter(values),
                         [&, &knob = name](const Value& v) { return domain.allows(knob, v); });
    // A size may come from the domain. With any other knob the family has lost its point.
    const bool is_size = std::holds_alternative<int64_t>(all_values.front());
    if (values.empty()) values = is_size ? domain.named_values(name) : all_values;
    knobs.set(name, values[index % std::ssize(values)]);
    index /= std::ssize(values);
  }
  return knobs.with(family.needs);
}

const Settings* RecipeSource::variant_for(const Settings& fixed, int64_t turn) const {
  if (variants_.empty()) return nullptr;
  for (size_t i = 0; i < variants_.size(); ++i) {
    const Settings& variant = variants_[(turn + i) % variants_.size()];
    if (agrees(variant, fixed)) return &variant;
  }
  // Whatever must be compiled anew is then compiled for one variant only.
  return &variants_.front();
}

std::optional<std::string> RecipeSource::objection(const Settings& knobs) const {
  try {
    if (const auto outside = declaration_.domain.first_outside(contract_.with_traits(knobs))) {
      return *outside + kOutside;
    }
  } catch (const InputError& error) {
    // A huge family on a kernel of tiny heads, say.
    return fmt::format("cannot be made within the kernel's domain: {}", error.what());
  }
  const bool far_on_device = LayoutChoice::from(knobs).is_far() && declaration_.device != "cpu";
  if (!options_.huge && (far_on_device || contract_.bytes(knobs) > kHugeBytes)) {
    return "takes gigabytes: add --huge";
  }
  return std::nullopt;
}

Drawn RecipeSource::draw(const Family& family, int64_t index) const {
  std::string reason;
  Family relaxed;
  for (int attempt = 0; attempt < kAttempts + kRelaxedAttempts; ++attempt) {
    if (attempt == kAttempts && !reason.ends_with(kOutside)) break;
    if (attempt == kAttempts) relaxed = without_preferred_lists(family);
    const Random random = Random(options_.seed)[family.name][index][attempt];
    // Early attempts keep the place in the sweeps; later ones try any.
    const bool early = attempt < kAttempts / 2;
    Settings fixed = family_knobs(attempt < kAttempts ? family : relaxed,
                                  early ? index : random["place"].below(1 << 20));
    if (keeps_variants()) {
      for (const auto& [name, value] : knobs_costing(contract_, fixed, KnobCost::variant)) {
        fixed.erase(name);
      }
    }
    Settings knobs;
    for (const Knob& knob : contract_.outline().knobs) {
      const std::vector<Value> values = usual_values(knob);
      knobs.set(knob.name, values[random[knob.name].below(std::ssize(values))]);
    }
    if (const Settings* variant = variant_for(fixed, index + attempt)) knobs = knobs.with(*variant);
    knobs = knobs.with(fixed);
    if (family.finish) family.finish(knobs);
    knobs = contract_.fitted(knobs, declaration_.domain);

    const auto objected = objection(knobs);
    if (!objected) {
      // 53 bits survive any JSON reader.
      return {.recipe = Recipe{contract_.name(), family.name, random.bits() >> 11, knobs}};
    }
    if (attempt == 0) reason = *objected;
  }
  return {.reason = reason};
}

}  // namespace assay
