#include "assay/properties/engine/draw.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/core/error.h"
#include "assay/properties/engine/repeater.h"
#include "assay/properties/engine/smaller.h"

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

// A size just past a power of two stays so, since that is where windows and grids end.
int64_t halved(const Axis& axis, int64_t size) {
  const int64_t half = size % 2 == 1 ? size / 2 + 2 : size / 2;
  const int64_t whole = (half + axis.multiple_of - 1) / axis.multiple_of * axis.multiple_of;
  return whole < size ? whole : size / 2;
}

Settings with_room(const Operation& operation, Settings knobs) {
  for (const Axis& axis : operation.axes) {
    if (axis.holds.empty() || !axis.only.empty()) continue;
    int64_t needed = 1;
    for (const std::string& other : axis.holds) needed *= knobs.integer(other);
    // With some to spare, which must stay as it was.
    if (knobs.integer(axis.name) < needed)
      knobs.set(axis.name, (needed * 5 / 4 / axis.multiple_of + 1) * axis.multiple_of);
  }
  return knobs;
}

}  // namespace

RecipeSource::RecipeSource(const Declaration& declaration, const Options& options)
    : declaration_(declaration),
      operation_(*declaration.operation),
      options_(options),
      variants_(declaration, options.variants) {
  find_pinned_axes();
}

void RecipeSource::find_pinned_axes() {
  const Family& ordinary = operation_.families.front();
  for (const Axis& axis : operation_.axes) {
    if (!axis.set || operation_.knob(axis.name) != nullptr ||
        declaration_.domain.named_values(axis.name).empty())
      continue;
    bool is_hit = false;
    for (int attempt = 0; attempt < kAttempts / 2 && !is_hit; ++attempt) {
      try {
        const Settings traits =
            operation_.with_traits(attempt_knobs(ordinary, 0, attempt, Random(attempt)));
        is_hit =
            !traits.has(axis.name) || declaration_.domain.allows(axis.name, traits.at(axis.name));
      } catch (const InputError&) {
        continue;
      }
    }
    if (!is_hit) pinned_.push_back(&axis);
  }
}

int64_t RecipeSource::cases_of(const Family& family) const {
  if (family.stretches.empty()) return family.cases;
  const Integers sizes = operation_.axis(family.stretches)->sizes_within(declaration_.domain);
  return std::max<int64_t>(std::ssize(sizes), 1);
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

Settings RecipeSource::with_pinned_axes(Settings knobs, const Family& family) const {
  // Its sizes are its point.
  if (family.finish) return knobs;
  const Domain& domain = declaration_.domain;
  for (const Axis* axis : pinned_) {
    const int64_t drawn = operation_.with_traits(knobs).integer(axis->name);
    const Integers sizes = axis->sizes_within(domain);
    if (domain.allows(axis->name, drawn) || sizes.empty()) continue;
    axis->resize(knobs, domain.at_most(axis->name, drawn).value_or(sizes.front()), domain);
  }
  return knobs;
}

Settings RecipeSource::stretched(const Settings& knobs, const Axis& axis, int64_t index) const {
  const Domain& domain = declaration_.domain;
  const Integers sizes = axis.sizes_within(domain);
  if (sizes.empty()) reject("{} has no size", axis.name);
  // No declared end is so far out that it would be slow to find that it does not fit.
  constexpr int64_t kFarthest = 1 << 20;
  std::optional<int64_t> size = sizes[index % std::ssize(sizes)];
  if (size > kFarthest) size = domain.at_most(axis.name, axis.stretched->back()).value_or(*size);
  Settings result;
  for (; size; size = domain.at_most(axis.name, halved(axis, *size))) {
    result = knobs;
    axis.resize(result, *size, domain);
    result = with_room(operation_, result);
    const bool is_least = halved(axis, *size) < std::max<int64_t>(axis.least, 1);
    if (is_least || operation_.seconds_to_judge(result) <= kMostSecondsPerCase) break;
  }
  const auto variant_of = [&](const Settings& of) {
    return knobs_costing(operation_, of, KnobCost::variant);
  };
  if (keeps_variants() && variant_of(result) != variant_of(with_room(operation_, knobs))) {
    reject("the kernel keeps to a few variants, which fix {}", axis.name);
  }
  return result;
}

Settings RecipeSource::attempt_knobs(const Family& family, int64_t index, int attempt,
                                     Random random) const {
  // Early attempts keep the place in the sweeps; later ones try any.
  const bool early = attempt < kAttempts / 2;
  Settings fixed = family_knobs(family, early ? index : random["place"].below(1 << 20));
  if (keeps_variants()) {
    for (const auto& [name, value] : knobs_costing(operation_, fixed, KnobCost::variant)) {
      fixed.erase(name);
    }
  }
  Settings knobs;
  for (const Knob& knob : operation_.knobs) {
    const std::vector<Value> values = usual_values(knob, declaration_.domain);
    knobs.set(knob.name, values[random[knob.name].below(std::ssize(values))]);
  }
  knobs = variants_.apply(knobs, fixed, index + attempt, early && !family.stretches.empty());
  if (family.finish) family.finish(knobs);
  knobs = with_pinned_axes(knobs, family);
  if (!family.keeps_sizes)
    knobs = lightened(operation_, knobs, declaration_.domain, operation_.seconds_per_case);
  if (family.stretches.empty()) return with_room(operation_, knobs);
  return stretched(knobs, *operation_.axis(family.stretches), index);
}

std::optional<std::string> RecipeSource::objection(const Settings& knobs) const {
  try {
    if (const auto outside = declaration_.domain.first_outside(operation_.with_traits(knobs))) {
      return *outside + kOutside;
    }
  } catch (const InputError& error) {
    // A huge family on a kernel of tiny heads, say.
    return fmt::format("cannot be made within the kernel's domain: {}", error.what());
  }
  const bool fills_the_host = knobs.has(kRepeatedPast) && declaration_.device == "cpu";
  if (!options_.huge && (fills_the_host || operation_.bytes(knobs) > kHugeBytes)) {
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
    Settings knobs;
    std::optional<std::string> objected;
    try {
      knobs = attempt_knobs(attempt < kAttempts ? family : relaxed, index, attempt, random);
      objected = objection(knobs);
    } catch (const InputError& error) {
      objected = error.what();
    }
    if (!objected) {
      // 53 bits survive any JSON reader.
      return {.recipe = Recipe{operation_.name, family.name, random.bits() >> 11, knobs}};
    }
    if (attempt == 0) reason = *objected;
  }
  return {.reason = reason};
}

}  // namespace assay
