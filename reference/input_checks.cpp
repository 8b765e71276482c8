#include "assay/reference/input_checks.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "assay/core/error.h"
#include "assay/reference/unknown_option.h"

namespace assay {
namespace {

void require_known(const auto& given, const std::vector<std::string>& known, const char* what) {
  for (const auto& [name, value] : given) {
    if (std::ranges::find(known, name) == known.end()) {
      reject("unknown {0} {1}: the {0}s are {2}", what, name, fmt::join(known, ", "));
    }
  }
}

size_t choice(const char* kind, const Settings& settings, const std::string& name,
              const std::vector<std::string>& choices) {
  const std::string& value = settings.text(name);
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end()) {
    reject("the {} {} is {}, not '{}'", kind, name, fmt::join(choices, " or "), value);
  }
  return found - choices.begin();
}

}  // namespace

const Tensor& floating_tensor(const TensorMap& inputs, const std::string& name, size_t rank,
                              const char* axes) {
  const auto found = inputs.find(name);
  if (found == inputs.end()) reject("the input {} is missing: it has shape {}", name, axes);
  const Tensor& tensor = found->second;
  if (tensor.shape().size() != rank) {
    reject("{} has shape {}, but must be {}", name, to_string(tensor.shape()), axes);
  }
  if (!is_floating(tensor.dtype())) {
    reject("{} has type {}, but must be floating-point", name, name_of(tensor.dtype()));
  }
  return tensor;
}

Tensor shaped_tensor(const TensorMap& inputs, const std::string& name, const Shape& expected,
                     const char* axes) {
  const Tensor& tensor = floating_tensor(inputs, name, expected.size(), axes);
  if (tensor.shape() != expected) {
    reject("{} has shape {}, but must be {} = {}", name, to_string(tensor.shape()), axes,
           to_string(expected));
  }
  return tensor;
}

std::vector<double> integer_list(const TensorMap& inputs, const std::string& name, int64_t count,
                                 const char* what) {
  if (!inputs.contains(name)) reject("the input {} is missing: it has one for each {}", name, what);
  const Tensor& list = inputs.at(name);
  if (is_floating(list.dtype()) || list.shape() != Shape{count}) {
    reject("{} is {} of shape {}, but must be {} integers, one for each {}", name,
           name_of(list.dtype()), to_string(list.shape()), count, what);
  }
  return list.values();
}

void require_known_names(const TensorMap& inputs, const std::vector<std::string>& input_names,
                         const Settings& options, const std::vector<std::string>& option_names) {
  require_known(inputs, input_names, "input");
  try {
    require_known(options, option_names, "option");
  } catch (const InputError& error) {
    throw UnknownOption(error.what(), option_names);
  }
}

size_t convention_choice(const Settings& conventions, const std::string& name,
                         const std::vector<std::string>& choices) {
  return choice("convention", conventions, name, choices);
}

size_t option_choice(const Settings& options, const std::string& name,
                     const std::vector<std::string>& choices) {
  return choice("option", options, name, choices);
}

}  // namespace assay
