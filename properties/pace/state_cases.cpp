#include "assay/properties/pace/state_cases.h"

#include <array>
#include <cmath>

#include "assay/core/error.h"
#include "assay/core/parallel.h"
#include "assay/core/random.h"

namespace assay::pace {
namespace {

using namespace std::string_literals;

// One entry of one state.
struct Site {
  Random entry;
  Random group;  // Shared with the entries that have its scale.
  Random column;
  int64_t place;  // In its group.
  Quantizer quantizer;
};

// The group's ends fix its scale. The rest lie on ties, or one fp32 step to either side.
double near_tie(const Site& site) {
  const Quantizer& q = site.quantizer;
  const double scale = round_to_fp16(static_cast<float>(site.group.log_uniform(1e-3, 10)));
  const int64_t top = q.largest_code();
  const int64_t bottom = q.grid == Grid::affine ? -site.group["zero"].below(top + 1) : -top;
  const int64_t span = q.grid == Grid::affine ? top : 2 * top;
  if (site.place < 2) return scale * static_cast<double>(bottom + site.place * span);
  const auto tie =
      static_cast<float>(scale * (static_cast<double>(bottom + site.entry.below(span)) + 0.5));
  const int64_t side = site.entry["side"].below(4);
  return side < 2 ? tie : std::nextafter(tie, side == 2 ? 0 : 2 * tie);
}

double entry_of(const std::string& family, const Site& site) {
  const double x = site.entry.normal();
  if (family == "ties") return near_tie(site);
  if (family == "zero-groups") return site.group.below(2) == 0 ? 0 * x : x;
  if (family == "tiny-scales") return x * site.group.log_uniform(1e-9, 1e-3);
  if (family == "huge-scales") return x * site.group.log_uniform(1e4, 1e9);
  if (family == "one-sided") return x + (site.group.below(2) == 0 ? 5 : -5);
  if (family == "outliers")
    return site.column.below(10) == 0 || site.entry["far"].below(200) == 0 ? 100 * x : x;
  if (family == "non-finite" && site.entry["odd"].below(150) == 0)
    return std::array<double, 3>{NAN, INFINITY, -INFINITY}.at(site.entry["kind"].below(3));
  return x;
}

int64_t size_knob(const Settings& knobs, const char* name) {
  constexpr int64_t kLargest = 1 << 12;
  const int64_t size = knobs.integer(name);
  if (size < 1 || size > kLargest) reject("{} must be from 1 to {}, not {}", name, kLargest, size);
  return size;
}

std::vector<Family> value_families() {
  const Family::Sweep grids{"grid", as_words({"symmetric", "affine"})};
  const Family::Sweep axes{"axis", as_words(kAxisNames)};
  const Settings plain{{"rotate", false}, {"free_range", false}, {"fp32_scales", false}};
  std::vector<Family> families;
  for (const auto& [name, summary] : std::vector<std::pair<const char*, const char*>>{
           {"ties", "entries half way between two codes, and one fp32 step to either side"},
           {"zero-groups", "half of the groups are all zero"},
           {"tiny-scales", "scales among fp16's subnormal numbers, and below them"},
           {"huge-scales", "scales past fp16's largest number"},
           {"one-sided", "groups that are all positive or all negative"},
           {"outliers", "some columns and some entries are 100 times larger"},
           {"non-finite", "a few entries are NaN or infinite"}}) {
    families.push_back(
        {.name = name, .summary = summary, .prefers = plain, .sweeps = {grids, axes}});
  }
  families.front().cases = 8;
  return families;
}

}  // namespace

std::vector<Knob> state_knobs() {
  const Values seldom{false, false, false, true};
  const Values head_sizes = as_values({8, 32, 64, 128, 256});
  const Values usual_sizes = as_values({64, 128});
  return {
      {"sequences", as_values({1, 2, 3}), as_values({1, 2})},
      {"heads", as_values({1, 2, 5}), as_values({1, 2}), KnobCost::variant},
      {"key_dim", head_sizes, usual_sizes, KnobCost::variant},
      {"value_dim", head_sizes, usual_sizes, KnobCost::variant},
      {"bits", as_values({4, 8, 2, 3, 5, 6, 7}), as_values({4, 4, 8}), KnobCost::recompiles},
      {"group_size", as_values({8, 16, 32, 64, 128}), as_values({32, 64}), KnobCost::recompiles},
      {"axis", as_words(kAxisNames), {}, KnobCost::recompiles},
      {"grid", as_words(kGridNames), as_words({"symmetric", "affine"}), KnobCost::recompiles},
      {"wide", as_words({"none", "heads", "rows"}), as_words({"none", "none", "heads"}),
       KnobCost::recompiles},
      {"wide_bits", as_values({8, 16}), as_values({8}), KnobCost::recompiles},
      {"rotate", {false, true}, seldom, KnobCost::recompiles},
      {"fp32_scales", {false, true}, seldom, KnobCost::recompiles},
      {"free_range", {false, true}, {false}, KnobCost::recompiles}};
}

std::vector<Family> state_families(const std::string& tensor) {
  const Family::Sweep axes{"axis", as_words(kAxisNames)};
  std::vector<Family> families{
      {.name = "ordinary", .summary = "random states, in any format", .cases = 6},
      {.name = "widths",
       .summary = "2 to 8 bits, on both grids",
       .cases = 14,
       .prefers = {{"key_dim", int64_t{64}}, {"value_dim", int64_t{64}}},
       .sweeps = {{"bits", as_values({4, 8, 2, 3, 5, 6, 7})},
                  {"grid", as_words({"symmetric", "affine"})}},
       .has_properties = false},
      {.name = "shapes",
       .summary = "large, small and unequal K and V, with groups up to a whole line",
       .cases = 10,
       .prefers = {{"rotate", false}},
       .sweeps = {{"key_dim", as_values({128, 256, 96, 32, 24})}, axes},
       .follows = {{"value_dim", as_values({256, 128, 32, 96, 40})},
                   {"group_size", as_values({128, 64, 32, 32, 8})}},
       .has_properties = false},
      {.name = "rotation",
       .summary = "each line is rotated first",
       .needs = {{"rotate", true}},
       .sweeps = {axes}},
      {.name = "free-range",
       .summary = "an affine range that need not hold 0",
       .needs = {{"free_range", true}, {"grid", "affine"s}},
       .sweeps = {axes, {"fp32_scales", {false, true}}}},
      {.name = "strides",
       .summary = "the states as a view with NaN in its gaps",
       .prefers = {{"layout_of", tensor}, {"sequences", int64_t{2}}},
       .sweeps = {{"layout", as_words({"padded", "unaligned", "interleaved", "permuted"})}}},
      {.name = "far-strides",
       .summary = "one stride takes offsets past 32 bits",
       .prefers = {{"sequences", int64_t{3}}, {"heads", int64_t{2}}},
       .sweeps = {{"layout", as_words({"far", "far-inner"})},
                  {"layout_of", as_words({tensor, "packed"})}},
       .has_properties = false}};
  for (const NamedFormat& format : named_formats()) {
    families.push_back({.name = format.name,
                        .summary = format.summary,
                        .cases = 2,
                        .needs = named_format(format.name, state_knobs()),
                        .prefers = {{"heads", int64_t{5}}}});
  }
  for (const Family& family : value_families()) families.push_back(family);
  return families;
}

std::vector<Workload> state_workloads() {
  std::vector<Workload> workloads;
  for (const NamedFormat& format : named_formats()) {
    const Settings size{{"sequences", int64_t{128}},
                        {"heads", int64_t{32}},
                        {"key_dim", int64_t{128}},
                        {"value_dim", int64_t{128}}};
    workloads.push_back({.name = "Q-" + format.name,
                         .summary = "128 sequences of 32 heads, in " + format.name,
                         .family = "ordinary",
                         .knobs = size.with(named_format(format.name, state_knobs())),
                         .by_default = format.name.starts_with("pace")});
  }
  return workloads;
}

StateFormat state_format_of(const Settings& knobs) {
  size_knob(knobs, "sequences");
  const int64_t heads = size_knob(knobs, "heads");
  const StateShape shape{size_knob(knobs, "key_dim"), size_knob(knobs, "value_dim")};
  TensorMap inputs;
  add_wide(knobs, heads, shape.key_dim, 0, inputs);
  return StateFormat::parse(inputs, format_options(knobs, StateFormat::option_names()), heads,
                            shape);
}

Call generate_states(const Recipe& recipe) {
  const int64_t heads = state_format_of(recipe.knobs).heads;
  const StateShape shape{recipe.knobs.integer("key_dim"), recipe.knobs.integer("value_dim")};
  Call call{.options = format_options(recipe.knobs, StateFormat::option_names())};
  add_wide(recipe.knobs, heads, shape.key_dim, recipe.seed, call.inputs);
  const StateFormat format = StateFormat::parse(call.inputs, call.options, heads, shape);
  // A free range shows only where a group is to one side of 0.
  const std::string family = recipe.family == "free-range" ? "one-sided" : recipe.family;
  Tensor states(DType::fp32,
                {recipe.knobs.integer("sequences"), heads, shape.key_dim, shape.value_dim});
  parallel_for(states.extent(0) * heads, [&](int64_t index) {
    const Random random = Random(recipe.seed)[index / heads][index % heads];
    const auto [entries, groups, columns] =
        std::array{random["entry"], random["group"], random["column"]};
    const Quantizer q = format.of_head(index % heads);
    std::vector<double> state(shape.size());
    for (int64_t k = 0; k < shape.key_dim; ++k) {
      for (int64_t v = 0; v < shape.value_dim; ++v) {
        const auto [line, along] = q.axis == Axis::key ? std::pair(v, k) : std::pair(k, v);
        state[k * shape.value_dim + v] = entry_of(
            family, {entries[k][v], groups[line][along / q.group], columns[v], along % q.group, q});
      }
    }
    states.write(index * shape.size(), state);
  });
  call.inputs["state"] = states;
  return call;
}

}  // namespace assay::pace
