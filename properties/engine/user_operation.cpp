#include "assay/properties/engine/user_operation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "assay/core/error.h"
#include "assay/core/plugin.h"
#include "assay/reference/input_checks.h"

namespace assay {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

bool has(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

bool is_size(const UserOperation& operation, const std::string& name) {
  return std::ranges::find(operation.sizes, name, &Knob::name) != operation.sizes.end();
}

// Names go into file names, flags and keywords.
std::string checked_name(const std::string& name, std::string_view also_allowed) {
  const auto is_allowed = [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           also_allowed.find(letter) != std::string_view::npos;
  };
  if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0 ||
      !std::ranges::all_of(name, is_allowed)) {
    reject("'{}' is no name: start with a letter, and use letters, digits and '{}'", name,
           also_allowed);
  }
  return name;
}

// "fp32[tokens, heads]", or "[tokens, heads]".
UserTensor parse_tensor(const Json& pair, Role role) {
  UserTensor tensor{checked_name(pair.at(0), "_"), role, std::nullopt, {}};
  const std::string text = pair.at(1).is_string() ? pair[1].get<std::string>() : pair[1].dump();
  const size_t open = text.find('[');
  if (open == std::string::npos || !text.ends_with(']') || !pair[1].is_string()) {
    reject("{} is {}: write it as \"[tokens, heads]\" or \"fp32[tokens, heads]\"", tensor.name,
           pair[1].dump());
  }
  if (open > 0) tensor.dtype = parse_dtype(text.substr(0, open));
  if (tensor.dtype == DType::fp64) reject("{} is fp64, but the models work in fp32", tensor.name);
  std::string axes = text.substr(open + 1, text.size() - open - 2);
  std::ranges::replace(axes, ',', ' ');
  std::istringstream words(axes);
  for (std::string axis; words >> axis;) tensor.axes.push_back(axis);
  if (tensor.axes.size() > ASSAY_MAX_RANK) reject("{} has too many axes", tensor.name);
  if (role == Role::input && tensor.axes.empty()) {
    reject("{} has no axes: make it an option", tensor.name);
  }
  return tensor;
}

Knob parse_knob(const Json& pair) {
  Knob knob{checked_name(pair.at(0), "_"), {}};
  if (!pair.at(1).is_array() || pair[1].empty()) reject("{} needs a list of values", knob.name);
  for (const Json& choice : pair[1]) {
    const bool is_word = choice.is_string();
    if (!choice.is_primitive() || choice.is_null() || is_word != pair[1][0].is_string()) {
      reject("{} cannot take the value {}", knob.name, choice.dump());
    }
    knob.choices.push_back(value_from_json(choice));
  }
  return knob;
}

Knob parse_size(const Json& pair) {
  Knob knob = parse_knob(pair);
  for (const Value& choice : knob.choices) {
    const int64_t* size = std::get_if<int64_t>(&choice);
    if (size == nullptr || *size < 1 || *size > INT32_MAX) {
      reject("the size {} cannot be {}: use positive integers", knob.name, to_string(choice));
    }
  }
  std::ranges::sort(knob.choices, {}, [](const Value& size) { return std::get<int64_t>(size); });
  return knob;
}

void require_consistent(const UserOperation& operation) {
  std::set<std::string> taken{"dtype", "layout", "layout_of", "timing", "dense"};
  const auto take = [&](const std::string& name) {
    if (!taken.insert(name).second) reject("the name {} is taken", name);
  };
  std::set<std::string> input_axes;
  for (const UserTensor& tensor : operation.tensors) {
    take(tensor.name);
    for (const std::string& axis : tensor.axes) {
      if (!is_size(operation, axis))
        reject("{} has the axis {}, which is no size", tensor.name, axis);
      if (tensor.role == Role::input) input_axes.insert(axis);
    }
  }
  for (const Knob& size : operation.sizes) {
    take(size.name);
    if (!input_axes.contains(size.name)) reject("no input has the axis {}", size.name);
  }
  for (const Knob& option : operation.options) take(option.name);
  for (const std::string& name : operation.independent) {
    if (!is_size(operation, name)) reject("independent names {}, which is no size", name);
  }
  if (has(operation.families, "strides")) reject("the family strides is assay's own");
}

}  // namespace

Shape UserTensor::shape(const Settings& sizes) const {
  Shape result;
  for (const std::string& axis : axes) result.push_back(sizes.integer(axis));
  return result;
}

UserOperation UserOperation::parse(const std::string& json) try {
  const Json fields = parse_json_object(json, "the operation");
  for (const char* key : {"inputs", "outputs", "families", "dtypes"}) {
    if (fields.at(key).empty()) reject("{} is empty", key);
  }
  UserOperation operation{.name = checked_name(fields.at("name"), "_.-"),
                          .independent = fields.at("independent")};
  for (const Json& pair : fields.at("inputs"))
    operation.tensors.push_back(parse_tensor(pair, Role::input));
  for (const Json& pair : fields.at("outputs"))
    operation.tensors.push_back(parse_tensor(pair, Role::output));
  for (const Json& pair : fields.at("sizes")) operation.sizes.push_back(parse_size(pair));
  for (const Json& pair : fields.at("options")) operation.options.push_back(parse_knob(pair));
  for (const Json& name : fields.at("families"))
    operation.families.push_back(checked_name(name, "_-"));
  for (const std::string& type : fields.at("dtypes").get<Names>()) {
    if (!has({"bf16", "fp16", "fp32"}, type)) reject("dtypes has {}: use bf16, fp16 or fp32", type);
    operation.input_types.emplace_back(type);
  }
  require_consistent(operation);
  return operation;
} catch (const Json::exception& error) {
  reject("the operation is malformed: {}", error.what());
}

Settings UserOperation::sizes_of(const Call& call) const {
  Names input_names;
  Settings found;
  for (const UserTensor& tensor : tensors) {
    if (tensor.role != Role::input) continue;
    input_names.push_back(tensor.name);
    if (!call.inputs.contains(tensor.name)) reject("{} is missing", tensor.name);
    const Shape& shape = call.inputs.at(tensor.name).shape();
    if (shape.size() != tensor.axes.size()) {
      reject("{} has shape {}, but must be [{}]", tensor.name, to_string(shape),
             fmt::join(tensor.axes, ", "));
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!found.has(tensor.axes[axis])) found.set(tensor.axes[axis], shape[axis]);
    }
  }
  Names option_names;
  option_names.reserve(options.size());
  for (const Knob& option : options) option_names.push_back(option.name);
  require_known_names(call.inputs, input_names, call.options, option_names);
  for (const Knob& option : options) {
    if (!call.options.has(option.name)) reject("the option {} is missing", option.name);
  }
  require_tensors(call.inputs, Role::input, found, "the call");
  return found;
}

DType UserOperation::input_type(const Call& call) const {
  std::set<DType> types;
  for (const UserTensor& tensor : tensors) {
    if (!tensor.dtype && call.inputs.contains(tensor.name))
      types.insert(call.inputs.at(tensor.name).dtype());
  }
  const bool is_narrow = types == std::set{DType::bf16} || types == std::set{DType::fp16};
  return is_narrow ? *types.begin() : DType::fp32;
}

void UserOperation::require_tensors(const TensorMap& given, Role role, const Settings& extents,
                                    const std::string& source) const {
  Names expected;
  for (const UserTensor& tensor : tensors) {
    if (tensor.role != role) continue;
    expected.push_back(tensor.name);
    if (!given.contains(tensor.name)) reject("{}: {} gave no {}", name, source, tensor.name);
    const Shape& shape = given.at(tensor.name).shape();
    if (shape == tensor.shape(extents)) continue;
    reject("{}: {} gave {} the shape {}, but [{}] is {}", name, source, tensor.name,
           to_string(shape), fmt::join(tensor.axes, ", "), to_string(tensor.shape(extents)));
  }
  for (const auto& item : given) {
    if (has(expected, item.first)) continue;
    reject("{}: {} gave {}, which is none of {}", name, source, item.first,
           fmt::join(expected, ", "));
  }
}

std::vector<Block> UserOperation::blocks_of(const UserTensor& output, const Shape& shape) const {
  if (element_count(shape) == 0) return {};
  const Shape strides = contiguous_strides(shape);
  Block whole{.first = 0, .rows = 1, .row_stride = 0, .columns = 1};
  std::vector<size_t> outer_axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_inner = !has(independent, output.axes[axis]);
    if (is_inner && whole.row_stride == 0) {
      whole.rows = shape[axis];
      whole.row_stride = strides[axis];
    } else if (is_inner && axis + 1 == shape.size()) {
      whole.columns = shape[axis];
    } else {
      outer_axes.push_back(axis);
    }
  }
  std::vector<Block> blocks(element_count(shape) / whole.rows / whole.columns, whole);
  for (int64_t index = 0; index < std::ssize(blocks); ++index) {
    int64_t period = std::ssize(blocks);
    for (const size_t axis : outer_axes) {
      period /= shape[axis];
      blocks[index].first += index / period % shape[axis] * strides[axis];
    }
  }
  return blocks;
}

}  // namespace assay
