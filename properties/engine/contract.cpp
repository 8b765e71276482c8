#include "assay/properties/engine/contract.h"

#include <fmt/ranges.h>

#include <stdexcept>

#include "assay/core/error.h"
#include "assay/properties/engine/layout.h"
#include "assay/properties/engine/named.h"
#include "assay/properties/engine/rerun_properties.h"
#include "assay/reference/input_checks.h"

namespace assay {

Contract::Contract(Outline outline) : outline_(std::move(outline)) {
  std::vector<Value> subjects{std::string(kEveryTensor)};
  for (const TensorSpec& spec : outline_.tensors) {
    if (spec.strided) subjects.emplace_back(spec.name);
  }
  const std::vector<Value> layouts = layout_names();
  outline_.knobs.push_back({"layout", layouts, {layouts.front()}});
  outline_.knobs.push_back({"layout_of", subjects, {subjects.front()}});
  for (const Axis& axis : outline_.axes) {
    Family family{
        .name = stretch_family_name(axis),
        .summary = fmt::format("{} of {} and the ends of the domain, with the other axes short",
                               axis.name, fmt::join(axis.sizes, ", ")),
        .cases = static_cast<int>(axis.sizes.size()),
        .has_properties = false,
        .stretches = &axis};
    for (const auto& [name, value] : axis.prefers) {
      if (knob(name) != nullptr) family.prefers.set(name, value);
    }
    outline_.families.push_back(family);
  }
  for (const Property& property : rerun_properties()) outline_.properties.push_back(property);
}

const Family* Contract::family(const std::string& name) const {
  return find_named(outline_.families, name);
}

const Knob* Contract::knob(const std::string& name) const {
  return find_named(outline_.knobs, name);
}

const TensorSpec* Contract::tensor(const std::string& name) const {
  return find_named(outline_.tensors, name);
}

double Contract::option_number(const Settings& options, const std::string& name) const {
  const auto words = outline_.words.find(name);
  if (words == outline_.words.end()) return options.number(name);
  return static_cast<double>(option_choice(options, name, words->second));
}

void Contract::check_conventions(const Settings& conventions) const {
  if (!conventions.empty()) reject("{} has no conventions to choose", name());
}

std::vector<Block> Contract::blocks(const Call& /*call*/, const std::string& /*tensor*/,
                                    const Shape& shape) const {
  if (element_count(shape) == 0) return {};
  const int64_t columns = shape.empty() ? 1 : shape.back();
  return {{.first = 0,
           .rows = element_count(shape) / columns,
           .row_stride = columns,
           .columns = columns}};
}

std::optional<Complaint> Contract::judge_custom(const Call& /*call*/, const TensorMap& /*outputs*/,
                                                const Precision& /*precision*/) const {
  throw std::logic_error(fmt::format("{} has no judge of its own", name()));
}

std::string Contract::locate(const Call& /*call*/, const std::string& tensor, const Shape& shape,
                             int64_t index) const {
  Shape coordinates = contiguous_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    coordinates[axis] = index / coordinates[axis] % shape[axis];
  }
  return tensor + to_string(coordinates);
}

}  // namespace assay
