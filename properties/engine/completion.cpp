// What follows from a description: its knobs, its traits and the engine's families.
#include <algorithm>
#include <numeric>
#include <set>

#include "assay/properties/engine/engine_families.h"
#include "assay/properties/engine/hard_values.h"
#include "assay/properties/engine/layout.h"
#include "assay/properties/engine/operation.h"
#include "assay/properties/engine/rerun_properties.h"

namespace assay {
namespace {

void complete_tensor(const std::optional<Packing>& packing, TensorSpec& spec) {
  if (spec.is_integral() && !spec.dtype)
    spec.dtype = spec.kind == Kind::label ? DType::int64 : DType::int32;
  if (spec.kind != Kind::offsets) return;
  spec.strided = false;
  if (packing && !packing->is_required) spec.when = {{"packed", true}};
}

// Chance would seldom hit a product that a domain names.
auto setter_of_product(const std::string& count, const std::string& each) {
  return [=](Settings& knobs, int64_t size, const Domain& domain) {
    constexpr int64_t kSizeOfModels = 128;
    for (const int64_t factor :
         {std::gcd(size, kSizeOfModels), knobs.integer(each), size / knobs.integer(count)}) {
      if (factor < 1 || size % factor != 0 || !domain.allows(each, factor) ||
          !domain.allows(count, size / factor)) {
        continue;
      }
      knobs = knobs.with({{count, size / factor}, {each, factor}});
      return;
    }
  };
}

void complete_axis(const Operation& operation, Axis& axis) {
  const auto& packing = operation.packing;
  if (packing && !axis.set && axis.symbol == packing->tokens) {
    axis.may_be_empty = true;
    axis.set = [](Settings& knobs, int64_t tokens, const Domain&) {
      knobs.set("lengths", with_total(knobs.integers("lengths"), tokens));
    };
  } else if (packing && !axis.set && !axis.symbol.empty() && axis.symbol == packing->sequences) {
    axis.set = [](Settings& knobs, int64_t count, const Domain&) {
      knobs = knobs.with({{"lengths", Integers(count, 2)}, {"packed", true}});
    };
  } else if (axis.factors.size() == 2 && !axis.set && !axis.name.empty()) {
    const Axis* count = operation.axis_of_symbol(axis.factors[0]);
    const Axis* each = operation.axis_of_symbol(axis.factors[1]);
    if (count != nullptr && each != nullptr) axis.set = setter_of_product(count->name, each->name);
  }
  axis.complete();
}

// Kernels are compiled for their widths and their heads, but seldom for their rows or their batch.
KnobCost cost_of(const Operation& operation, const Axis& axis) {
  if (axis.counts_rows()) return KnobCost::free;
  const Dims& first = operation.tensors.front().axes;
  const bool is_batch =
      axis.role == AxisRole::independent && !first.empty() && first.front() == axis.symbol;
  return is_batch || axis.symbol.empty() ? KnobCost::recompiles : KnobCost::variant;
}

// The example's sizes, a model's, ones that are no multiple of 32, and odd ones.
std::vector<Settings> derived_variants(const Operation& operation) {
  std::vector<Settings> variants(4);
  for (const Axis& axis : operation.axes) {
    const Knob* knob = operation.knob(axis.name);
    if (knob == nullptr || knob->cost != KnobCost::variant || knob->on_request) continue;
    const Settings& example = operation.example;
    variants[0].set(axis.name, example.has(axis.name) ? example.at(axis.name) : axis.usual.front());
    variants[1].set(axis.name, axis.of_models.front());
    variants[2].set(
        axis.name,
        axis.usual[axis.role == AxisRole::channel ? 2 % axis.usual.size() : 1 % axis.usual.size()]);
    variants[3].set(axis.name, axis.edges.front());
  }
  for (size_t i = 0; i < variants.size(); ++i)
    variants[i].set("dtype", operation.dtypes[(i + 1) % operation.dtypes.size()]);
  return variants;
}

Knob knob_of(const Axis& axis, KnobCost cost) {
  std::set<int64_t> all(axis.usual.begin(), axis.usual.end());
  all.insert(axis.edges.begin(), axis.edges.end());
  return {axis.name, as_values({all.lower_bound(axis.least), all.end()}), as_values(axis.usual),
          cost, axis.on_request};
}

void derive_knobs(Operation& operation) {
  const auto add = [&](const Knob& knob) {
    if (operation.knob(knob.name) == nullptr) operation.knobs.push_back(knob);
  };
  add({"dtype", operation.dtypes, {}, KnobCost::variant});
  if (operation.packing)
    add({"lengths", as_lists({{1}, {9}, {16}, {23}}), as_lists({{9}, {16}, {23}})});
  for (const TensorSpec& spec : operation.tensors) {
    for (const auto& [flag, value] : spec.when) {
      if (operation.option(flag) == nullptr) add({flag, {false, true}});
    }
  }
  for (const Axis& axis : operation.axes) {
    if (!axis.is_derived() && operation.option(axis.name) == nullptr)
      add(knob_of(axis, cost_of(operation, axis)));
  }
  for (const Option& option : operation.options) {
    add({.name = option.name, .choices = option.choices, .on_request = option.on_request});
    if (!option.words().empty()) operation.words[option.name] = option.words();
  }
  if (operation.variants.empty()) operation.variants = derived_variants(operation);
}

void add_layout_knobs(Operation& operation) {
  std::vector<Value> subjects{std::string(kEveryTensor)};
  for (const TensorSpec& spec : operation.tensors) {
    if (spec.strided) subjects.emplace_back(spec.name);
  }
  const std::vector<Value> layouts = layout_names();
  operation.knobs.push_back({"layout", layouts, {layouts.front()}});
  operation.knobs.push_back({"layout_of", subjects, {subjects.front()}});
}

void add_families(Operation& operation) {
  if (!operation.own.generate && operation.family("ordinary") == nullptr)
    operation.families.insert(operation.families.begin(), ordinary_family(operation));
  for (const auto make : {size_families, hard_value_families, layout_families, stretch_families}) {
    for (Family family : make(operation)) {
      if (operation.family(family.name) != nullptr) continue;
      family.borrows_values = true;
      for (const auto& [name, value] : Settings(family.prefers)) {
        if (operation.knob(name) == nullptr) family.prefers.erase(name);
      }
      operation.families.push_back(family);
    }
  }
  // A family may ask for any type, and gets those that the operation has.
  const Knob* types = operation.knob("dtype");
  for (Family& family : operation.families) {
    for (auto& [name, values] : family.follows) {
      if (name != "dtype") continue;
      std::erase_if(values, [&](const Value& type) {
        return types == nullptr || std::ranges::count(types->choices, type) == 0;
      });
    }
    std::erase_if(family.follows, [](const Family::Sweep& sweep) { return sweep.second.empty(); });
  }
}

}  // namespace

Operation complete(Operation description) {
  Operation& operation = description;
  for (TensorSpec& spec : operation.tensors) {
    complete_tensor(operation.packing, spec);
    if (!operation.own.describe && spec.axes.empty()) spec.strided = false;
  }
  for (Axis& axis : operation.axes) complete_axis(operation, axis);
  if (!operation.own.with_traits) derive_knobs(operation);
  add_layout_knobs(operation);
  for (const Axis& axis : operation.axes) {
    if (!axis.name.empty() && operation.knob(axis.name) == nullptr)
      operation.traits.push_back(axis.name);
  }
  add_families(operation);
  for (const Property& property : rerun_properties()) operation.properties.push_back(property);
  return description;
}

}  // namespace assay
