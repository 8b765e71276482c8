#include "assay/fuzz/campaign/mixer.h"

#include <algorithm>
#include <utility>

#include "assay/properties/engine/layout.h"

namespace assay::fuzz {
namespace {

constexpr int kAttempts = 16;
// A change may make a case this large. Beyond it, many small cases find more.
constexpr double kRoomyBytes = 2e6;
constexpr double kRoomySeconds = 1;
constexpr size_t kLongestList = 8;

// 53 bits survive any JSON reader.
uint64_t new_seed(Random random) { return random.bits() >> 11; }

// Half are next to a multiple of 16, where tiles and chunks end.
int64_t any_size(int64_t largest, Random random) {
  const int64_t size = 1 + random["size"].below(1 + random["range"].below(largest));
  if (size < 16 || random["edge"].below(2) == 0) return size;
  return std::min(largest, size / 16 * 16 + random["side"].below(3) - 1);
}

Integers other_list(Integers list, Random random) {
  constexpr int64_t kUsualLargest = 512;
  const int64_t size = any_size(kUsualLargest, random);
  if (list.empty()) return {size};
  const auto place = list.begin() + random["place"].below(std::ssize(list));
  const int64_t change = random["change"].below(4);
  if (change == 0 && list.size() < kLongestList) {
    list.insert(place, size);
  } else if (change == 1 && list.size() > 1) {
    list.erase(place);
  } else if (change == 2) {
    *place = std::max<int64_t>(1, *place + random["step"].below(33) - 16);
  } else {
    *place = size;
  }
  return list;
}

}  // namespace

Mixer::Mixer(const Declaration& declaration, const RecipeSource& source,
             std::vector<const Family*> families, uint64_t seed)
    : declaration_(declaration),
      operation_(*declaration.operation),
      source_(source),
      families_(std::move(families)),
      random_(Random(seed)["mixer"]) {}

Value Mixer::other_value(const Knob& knob, const Value& current, Random random) const {
  if (const auto* list = std::get_if<Integers>(&current)) return other_list(*list, random);
  const std::vector<Value> values = declaration_.domain.choose_from(knob.name, knob.choices);
  if (values.empty()) return current;
  const auto* largest = std::get_if<int64_t>(&values.back());
  if (largest != nullptr && *largest > 0 && random["between"].below(2) == 0) {
    return any_size(*largest, random);
  }
  return values[random["choice"].below(std::ssize(values))];
}

std::optional<Recipe> Mixer::with_knob_changed(const Recipe& recipe, Random random) const {
  const Family& family = *operation_.family(recipe.family);
  std::vector<const Knob*> free;
  for (const Knob& knob : operation_.knobs) {
    if (family.needs.has(knob.name) || !recipe.knobs.has(knob.name)) continue;
    if (source_.keeps_variants() && knob.cost != KnobCost::free) continue;
    // A list of sizes has far more to offer than a flag.
    free.insert(free.end(), std::holds_alternative<Integers>(knob.choices.front()) ? 4 : 1, &knob);
  }
  const double most_bytes = std::max(kRoomyBytes, operation_.bytes(recipe.knobs));
  const double most_seconds = std::max(kRoomySeconds, operation_.seconds_to_judge(recipe.knobs));
  for (int attempt = 0; attempt < kAttempts && !free.empty(); ++attempt) {
    const Knob& knob = *free[random[attempt]["knob"].below(std::ssize(free))];
    Recipe changed = recipe;
    changed.knobs.set(knob.name, other_value(knob, recipe.knobs.at(knob.name), random[attempt]));
    if (family.finish) family.finish(changed.knobs);
    // A far stride takes a band of memory for each index, so it is for the families built for it.
    const bool turns_far =
        LayoutChoice::from(changed.knobs).is_far() && !LayoutChoice::from(recipe.knobs).is_far();
    if (changed.knobs != recipe.knobs && !turns_far && !source_.objection(changed.knobs) &&
        operation_.bytes(changed.knobs) <= most_bytes &&
        operation_.seconds_to_judge(changed.knobs) <= most_seconds) {
      return changed;
    }
  }
  return std::nullopt;
}

Recipe Mixer::neighbour(const Recipe& recipe, Random random) const {
  if (random["values"].below(3) > 0) {
    if (const auto changed = with_knob_changed(recipe, random)) return *changed;
  }
  Recipe reseeded = recipe;
  reseeded.seed = new_seed(random["seed"]);
  return reseeded;
}

Sequence Mixer::draw(int64_t index) const {
  if (families_.empty()) return {};
  const Random random = random_[index];
  const Family& family = *families_[random["family"].below(std::ssize(families_))];
  // The place in the family's sweeps must not follow the index, or a shard would see only some.
  std::optional<Recipe> recipe = source_.draw(family, random["place"].below(1LL << 40)).recipe;
  if (!recipe) return {};
  for (int64_t left = random["changes"].below(4); left > 0; --left) {
    recipe = with_knob_changed(*recipe, random["change"][left]).value_or(*recipe);
  }
  Sequence sequence{*recipe};
  constexpr int64_t kCasesPerSequence = 6;
  if (!family.has_properties || random["sequence"].below(kCasesPerSequence) > 0) return sequence;
  for (int64_t left = 1 + random["calls"].below(3); left > 0; --left) {
    // Buffers that keep their shapes keep their addresses, which is what a stale cache needs.
    Recipe next = neighbour(sequence.back(), random["next"][left]);
    next.seed = new_seed(random["seed"][left]);
    for (const char* name : {"layout", "layout_of"}) next.knobs.set(name, recipe->knobs.at(name));
    if (!source_.objection(next.knobs)) sequence.push_back(next);
  }
  return sequence;
}

}  // namespace assay::fuzz
