#include "assay/properties/engine/engine_families.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "assay/properties/engine/repeater.h"

namespace assay {
namespace {

bool draws_lengths(const Operation& operation) {
  return operation.packing && !operation.own.with_traits;
}

// One sweep for each axis that the engine chooses.
std::vector<Family::Sweep> sweeps_of(const Operation& operation, Integers Axis::* sizes) {
  std::vector<Family::Sweep> sweeps;
  for (const Axis& axis : operation.axes) {
    if (is_open(operation, axis)) sweeps.emplace_back(axis.name, as_values(axis.*sizes));
    if (!draws_lengths(operation) || axis.symbol != operation.packing->tokens) continue;
    std::vector<Value>& lengths = sweeps.emplace_back("lengths", std::vector<Value>{}).second;
    for (const int64_t length : axis.*sizes) lengths.emplace_back(Integers{length});
  }
  return sweeps;
}

Settings short_axes(const Operation& operation) {
  Settings sizes;
  for (const Axis& axis : operation.axes) {
    if (is_open(operation, axis)) sizes.set(axis.name, axis.usual.front());
  }
  return sizes;
}

Family packed_family(const Operation& operation) {
  return {.name = "packed",
          .summary = "sequences that are empty, very short, or off the grid of chunks",
          .cases = 8,
          .needs = operation.packing->is_required ? Settings{} : Settings{{"packed", true}},
          .follows = {
              {"lengths", as_lists({{9, 14, 8}, {0, 5, 0, 0, 11, 0}, {3, 1, 17, 2, 10}, {0, 0}})}}};
}

// Real kernels have paths of their own for long aligned rows, full tiles and an odd tail after
// them.
Family model_sizes(const Operation& operation) {
  Family family{.name = "model-sizes",
                .summary = "a few rows at the widths of real models",
                .follows = sweeps_of(operation, &Axis::of_models),
                .has_properties = false};
  for (auto& [knob, values] : family.follows) {
    if (knob != "lengths") continue;
    const int64_t tokens = std::get<Integers>(values.front()).front();
    values.front() = Integers{tokens - tokens * 2 / 5, tokens * 2 / 5};
  }
  family.follows.emplace_back("dtype", as_words({"bf16", "fp32", "bf16", "fp16"}));
  return family;
}

}  // namespace

bool is_open(const Operation& operation, const Axis& axis) {
  return !operation.own.with_traits && axis.only.empty() && !axis.symbol.empty() &&
         operation.knob(axis.name) != nullptr;
}

Settings with_rows(const Operation& operation, int64_t rows) {
  if (draws_lengths(operation)) return {{"lengths", Integers{rows}}};
  // Tokens come before other rows.
  for (const AxisRole role : {AxisRole::sequential, AxisRole::summed}) {
    for (const Axis& axis : operation.axes) {
      if (axis.role != role || !is_open(operation, axis)) continue;
      return {{axis.name,
               ((std::max(rows, axis.least) - 1) / axis.multiple_of + 1) * axis.multiple_of}};
    }
  }
  return {};
}

Family ordinary_family(const Operation& operation) {
  Family family{"ordinary", "normal values, with the options in turn", 12};
  // Chance covers an option of two values, but might miss one of several.
  for (const Option& option : operation.options) {
    if (option.choices.size() > 2) family.follows.emplace_back(option.name, option.choices);
  }
  return family;
}

Family many_rows_family(const Settings& sizes) {
  return {.name = "many-rows",
          .summary = "a small case, repeated on the device until its tensors pass 2^31 elements",
          .cases = 1,
          .needs = {{kRepeatedPast, int64_t{1} << 31}},
          .prefers = sizes,
          .follows = {{"dtype", as_words({"bf16"})}},
          .has_properties = false,
          .borrows_values = true};
}

std::vector<Family> size_families(const Operation& operation) {
  const auto edges = sweeps_of(operation, &Axis::edges);
  if (edges.empty()) return {};
  std::vector<Family> families{{.name = "tails",
                                .summary = "the smallest sizes, and those next to a tile's",
                                .cases = 12,
                                .follows = edges}};
  if (draws_lengths(operation)) families.push_back(packed_family(operation));
  if (const Settings rows = with_rows(operation, 700); !rows.empty()) {
    families.push_back({.name = "long",
                        .summary = "hundreds of rows, so that a narrow running sum shows",
                        .cases = 2,
                        .prefers = short_axes(operation).with(rows),
                        .follows = {{"dtype", as_words({"fp32", "bf16"})}},
                        .has_properties = false});
  }
  families.push_back(model_sizes(operation));
  // An offset that wraps lands elsewhere in a period that is no power of two.
  Settings sizes = with_rows(operation, 13).with({{"packed", true}});
  for (const Axis& axis : operation.axes) {
    if (!is_open(operation, axis) || sizes.has(axis.name)) continue;
    sizes.set(axis.name, axis.role == AxisRole::channel ? axis.of_models[1 % axis.of_models.size()]
                                                        : axis.usual[1 % axis.usual.size()]);
  }
  families.push_back(many_rows_family(sizes));
  return families;
}

std::vector<Family> layout_families(const Operation& operation) {
  std::vector<Value> views;
  std::vector<Value> matrices;
  for (const TensorSpec& spec : operation.tensors) {
    if (!spec.strided || std::ranges::count(views, Value(spec.name)) > 0) continue;
    views.emplace_back(spec.name);
    if (spec.axes.size() != 1) matrices.emplace_back(spec.name);
  }
  if (views.empty()) return {};
  std::vector<Family> families{
      {.name = "strides",
       .summary = "every tensor as a view with NaN in its gaps",
       .prefers = operation.small_case,
       .sweeps = {{"layout", as_words({"padded", "unaligned", "interleaved", "permuted"})}}},
      {.name = "one-view",
       .summary = "one tensor as a view, and the rest contiguous",
       .cases = static_cast<int>(views.size()),
       .prefers = operation.small_case,
       .sweeps = {{"layout_of", views},
                  {"layout", as_words({"padded", "permuted", "interleaved"})}},
       .has_properties = false}};
  if (matrices.empty()) return families;
  const int count = static_cast<int>(matrices.size());
  families.push_back(
      {.name = "far-strides",
       .summary = "one stride takes offsets past 32 bits",
       .cases = std::max(count, std::min(2 * count, 16)),
       .prefers = operation.small_case,
       .sweeps = {{"layout_of", matrices}, {"layout", as_words({"far", "far-inner"})}},
       .has_properties = false});
  return families;
}

std::vector<Family> stretch_families(const Operation& operation) {
  std::vector<Family> families;
  for (const Axis& axis : operation.axes) {
    if (axis.stretched->empty()) continue;
    Family family{
        .name = "stretch-" + axis.name,
        .summary = fmt::format("{} of {} and the ends of the domain, with the other axes short",
                               axis.name, fmt::join(*axis.stretched, ", ")),
        .cases = static_cast<int>(axis.stretched->size()),
        .prefers = short_axes(operation).with(with_rows(operation, 4)).with(axis.prefers),
        .has_properties = false,
        .stretches = axis.name};
    std::ranges::replace(family.name, '_', '-');
    families.push_back(family);
  }
  return families;
}

}  // namespace assay
