#include <algorithm>

#include "assay/properties/ncp/cases.h"

namespace assay::ncp {
namespace {

using Values = std::vector<Value>;

Values whole(const Integers& values) { return {values.begin(), values.end()}; }
Values words(const std::vector<std::string>& values) { return {values.begin(), values.end()}; }
Values lists(const std::vector<Integers>& values) { return {values.begin(), values.end()}; }

struct Extents {
  Integers usual;
  Integers edges;  // Around the sizes of tiles, and the smallest.
  Integers stretched;
};

const Extents& extents_of(char axis) {
  static const Integers many_rows{4099, kPast16Bits};
  static const Extents rows{{5, 12, 19}, {1, 2, 3, 4, 7, 15, 17, 31, 33, 63, 64, 65}, many_rows};
  static const Extents across{
      {8, 16, 24}, {129, 1, 3, 127, 64, 33, 7}, {8192, 11008, 14336, kPast16Bits}};
  static const std::map<char, Extents> all{
      {'T', rows},
      {'M', rows},
      {'R', {{4, 12, 16}, {1, 2, 7, 17, 33}, many_rows}},
      {'d', across},
      {'C', across},
      {'V', {{11, 32}, {257, 2, 127, 9, 129}, {100278, 151936, 262144}}},
      {'N', {{5, 16}, {129, 7, 1, 127, 9}, {1024, kPast16Bits}}},
      {'S', {{2, 3}, {1, 2, 4}, {32, 131}}},
      {'w', {{4, 8}, {3, 1, 16, 33}, {256, 1031}}},
      {'J', {{2, 3, 5}, {1, 2, 9, 17, 3}, {33, 67}}},
      {'H', {{2, 3}, {1, 2, 4}, {64, 131}}},
      {'c', {{4, 8, 16}, {64, 2, 32, 6, 16}, {96, 192, 256}}}};
  return all.at(axis);
}

bool is_row_axis(char axis) { return axis == 'T' || axis == 'M' || axis == 'R'; }

bool has_option(const Operation& operation, const std::string& name) {
  return std::ranges::count(operation.options, name, &Option::name) > 0;
}

// Sets the number of rows, under whichever knob the operation has for it.
Settings with_rows(const Operation& operation, int64_t rows) {
  if (operation.packing != Packing::none) return {{"lengths", Integers{rows}}};
  const std::string axes = free_axes(operation);
  return {{size_name(*std::ranges::find_if(axes, is_row_axis)), rows}};
}

// Chance covers an option of two values, but might miss one of several.
std::vector<Family::Sweep> every_option(const Operation& operation) {
  std::vector<Family::Sweep> sweeps;
  for (const Option& option : operation.options) {
    if (option.choices.size() > 2) sweeps.emplace_back(option.name, option.choices);
  }
  return sweeps;
}

Family tails(const Operation& operation) {
  Family family{"tails", "the smallest sizes, and those next to a tile's", 12};
  if (operation.packing != Packing::none) {
    Values lengths;
    for (const int64_t length : extents_of('T').edges) lengths.emplace_back(Integers{length});
    family.follows.emplace_back("lengths", lengths);
  }
  for (const char axis : free_axes(operation)) {
    family.follows.emplace_back(size_name(axis), whole(extents_of(axis).edges));
  }
  return family;
}

Family long_rows(const Operation& operation) {
  // Attention takes the square of this.
  const int64_t rows = operation.name.starts_with("ncp.attention") ? 130 : 700;
  Family family{"long", "hundreds of rows, so that a narrow running sum shows", 2};
  for (const char axis : free_axes(operation)) {
    family.prefers.set(size_name(axis), extents_of(axis).usual.front());
  }
  family.prefers = family.prefers.with(with_rows(operation, rows));
  family.follows = {{"dtype", words({"fp32", "bf16"})}};
  family.has_properties = false;
  return family;
}

// Real kernels have paths of their own for long aligned rows, full tiles and an odd tail after
// them.
Family model_sizes(const Operation& operation) {
  const Integers rows{33, 9, 9, 17};
  std::map<char, Integers> extents{{'T', rows},
                                   {'M', rows},
                                   {'R', rows},
                                   {'d', {256, 1024, 4096, 768}},
                                   {'C', {256, 1024, 4096, 768}},
                                   {'V', {2051, 4099, 16387, 4096}},
                                   {'S', {2, 1, 4, 2}},
                                   {'N', {128, 128, 128, 256}},
                                   {'w', {128, 128, 128, 64}},
                                   {'J', {9, 3, 2, 4}},
                                   {'H', {2, 8, 32, 4}},
                                   {'c', {128, 128, 128, 64}}};
  if (operation.name.starts_with("ncp.head_loss")) {
    // The reference takes the product of these.
    extents['V'] = {259, 515, 2051, 512};
    extents['d'] = {256, 128, 64, 128};
  }
  Family family{.name = "model-sizes",
                .summary = "a few rows at the widths of real models",
                .follows = {{"dtype", words({"bf16", "fp32", "bf16", "fp16"})}},
                .has_properties = false};
  if (operation.packing != Packing::none) {
    family.follows.emplace_back("lengths", lists({{20, 13}, {9}, {9}, {17}}));
  }
  for (const char axis : free_axes(operation)) {
    family.follows.emplace_back(size_name(axis), whole(extents.at(axis)));
  }
  return family;
}

Family own_family(const Operation& operation, const std::string& name) {
  const std::vector<Family::Sweep> types{{"dtype", words({"fp32", "bf16"})}};
  if (name == "offset") return {.name = name, .summary = "a large common offset", .follows = types};
  if (name == "negative") {
    return {
        .name = name, .summary = "every logit far below 0, where padding wins", .follows = types};
  }
  if (name == "masked") {
    const bool is_loss = has_option(operation, "ahead");
    return {.name = name,
            .summary = "logits with whole tiles of minus infinity",
            .cases = 3,
            .needs = is_loss ? Settings{} : Settings{{"raw", false}},
            .prefers = with_rows(operation, 6),
            .follows = {types.front(),
                        {is_loss ? "vocabulary" : "codewords",
                         whole({300, 2051, is_loss ? 40000 : 128})}},
            .has_properties = false};
  }
  if (name == "ignored") return {name, "most labels are ignored, or all", 6};
  return {.name = name,
          .summary = "small whole numbers and repeated codewords, up to 300 of them",
          .prefers = with_rows(operation, 40),
          .follows = {{"codewords", whole({16, 300})}}};
}

}  // namespace

std::string free_axes(const Operation& operation) {
  std::string axes;
  for (const Input& input : operation.inputs) {
    for (const char axis : input.axes) {
      if (axes.find(axis) == std::string::npos) axes += axis;
    }
  }
  if (has_option(operation, "segments")) axes += 'w';
  if (axes.find('w') != std::string::npos) std::erase(axes, 'd');
  if (operation.packing != Packing::none) std::erase_if(axes, is_row_axis);
  return axes;
}

std::string derived_axes(const Operation& operation) {
  const std::string axes = operation.packing == Packing::none ? "" : "T";
  return free_axes(operation).find('w') == std::string::npos ? axes : axes + "d";
}

std::vector<Knob> knobs_of(const Operation& operation) {
  std::vector<Knob> knobs{{"dtype", words({"fp32", "bf16", "fp16"}), {}, KnobCost::recompiles}};
  if (operation.packing != Packing::none) {
    knobs.push_back({"lengths", lists({{1}, {9}, {16}, {23}}), lists({{9}, {16}, {23}})});
  }
  if (operation.packing == Packing::optional) knobs.push_back({"packed", {false, true}});
  for (const char axis : free_axes(operation)) {
    const auto& [usual, edges, stretched] = extents_of(axis);
    Integers all = usual;
    all.insert(all.end(), edges.begin(), edges.end());
    std::ranges::sort(all);
    all.erase(std::unique(all.begin(), all.end()), all.end());
    // Shrunk to 1, these would make two normalisations the same, and the diagnosis a guess.
    if (axis == 'S' || axis == 'w') std::erase(all, 1);
    knobs.push_back({size_name(axis), whole(all), whole(usual),
                     is_row_axis(axis) ? KnobCost::free : KnobCost::recompiles});
  }
  for (const Option& option : operation.options) knobs.push_back({option.name, option.choices});
  return knobs;
}

std::vector<Axis> axes_of(const Operation& operation) {
  Settings others{{"span", int64_t{4}}, {"window", int64_t{0}}};
  for (const char axis : free_axes(operation))
    others.set(size_name(axis), extents_of(axis).usual.front());
  // Two concepts, and a token that is left over.
  others = others.with(with_rows(operation, has_option(operation, "span") ? 9 : 4));
  std::vector<Axis> axes;
  for (const char axis : free_axes(operation))
    axes.push_back({size_name(axis), extents_of(axis).stretched, others});
  if (operation.packing == Packing::none) return axes;

  const auto set_tokens = [](Settings& knobs, int64_t tokens, const Domain&) {
    knobs.set("lengths", with_total(knobs.integers("lengths"), tokens));
  };
  Axis& tokens = axes.emplace_back(Axis{"tokens", extents_of('T').stretched, others, set_tokens});
  if (!has_option(operation, "window")) return axes;
  // Attention takes the square of its tokens, and a plain kernel holds that many scores.
  tokens.sizes = {515};
  const auto set_window = [](Settings& knobs, int64_t window, const Domain& domain) {
    const int64_t past = window + 67;
    knobs = knobs.with(
        {{"window", window}, {"lengths", Integers{domain.at_most("tokens", past).value_or(past)}}});
  };
  axes.push_back({"window",
                  {4096},
                  others.with({{"heads", int64_t{1}}, {"head_width", int64_t{2}}}),
                  set_window});
  return axes;
}

std::vector<Family> families_of(const Operation& operation) {
  std::vector<Family> families{{.name = "ordinary",
                                .summary = "normal values, with the options in turn",
                                .cases = 12,
                                .follows = every_option(operation)},
                               tails(operation)};
  if (operation.packing != Packing::none) {
    families.push_back(
        {.name = "packed",
         .summary = "documents that are empty, shorter than a concept, or off the grid of chunks",
         .cases = 8,
         .needs = operation.packing == Packing::optional ? Settings{{"packed", true}} : Settings{},
         .follows = {
             {"lengths", lists({{9, 14, 8}, {0, 5, 0, 0, 11, 0}, {3, 1, 17, 2, 10}, {0, 0}})}}});
  }
  families.push_back({"amplitudes", "rows from 1e-6 to 10 in size, and rows of zeros", 6});
  const Family::Sweep each_type{"dtype", words({"fp16", "bf16", "fp32"})};
  families.push_back({.name = "overflow",
                      .summary = "values in the hundreds, whose exp leaves fp32's range both ways",
                      .cases = 3,
                      .follows = {each_type}});
  families.push_back({.name = "outliers",
                      .summary = "single values in the thousands, whose squares leave fp16's range",
                      .cases = 3,
                      .follows = {each_type}});
  for (const std::string& name : operation.families)
    families.push_back(own_family(operation, name));
  families.push_back(long_rows(operation));
  families.push_back(model_sizes(operation));
  families.push_back(
      {.name = "views",
       .summary = "tensors with gaps, odd starts and swapped axes",
       .sweeps = {{"layout", words({"padded", "unaligned", "interleaved", "permuted"})}}});
  Values tensors;
  for (const Input& input : operation.inputs) {
    if (input.axes.size() > 1) tensors.emplace_back(input.name);
  }
  for (const Output& output : operation.outputs) {
    if (output.axes.size() > 1) tensors.emplace_back(output.name);
  }
  families.push_back({.name = "far-strides",
                      .summary = "one stride takes offsets past 32 bits",
                      .cases = static_cast<int>(tensors.size()),
                      .needs = {{"layout", std::string("far")}},
                      .sweeps = {{"layout_of", tensors}},
                      .has_properties = false});
  return families;
}

}  // namespace assay::ncp
