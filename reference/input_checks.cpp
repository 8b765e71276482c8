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

Integers integers_of(const Tensor& tensor, const std::string& name) {
  if (tensor.shape().size() != 1) {
    reject("{} has shape {}, but must have one axis", name, to_string(tensor.shape()));
  }
  // An empty list has no type of its own, and NumPy calls it fp64.
  if (is_floating(tensor.dtype()) && tensor.size() > 0) {
    reject("{} has type {}, but must hold integers", name, name_of(tensor.dtype()));
  }
  Integers values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    values[i] = static_cast<int64_t>(std::clamp(tensor.get(i), -0x1p62, 0x1p62));
  }
  return values;
}

Tensor tensor_of(const Integers& values, DType dtype) {
  return {dtype, {std::ssize(values)}, std::vector<double>(values.begin(), values.end())};
}

void require_labels(const Integers& labels, int64_t vocabulary) {
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] == kIgnoredLabel || (labels[i] >= 0 && labels[i] < vocabulary)) continue;
    reject("labels[{}] is {}, outside the vocabulary of {}; only {} is ignored", i, labels[i],
           vocabulary, kIgnoredLabel);
  }
}

Integers lengths_from(const Integers& cu_seqlens, std::optional<int64_t> rows) {
  if (cu_seqlens.empty() || cu_seqlens.front() != 0) reject("cu_seqlens must start with 0");
  Integers lengths;
  for (size_t i = 1; i < cu_seqlens.size(); ++i) {
    if (cu_seqlens[i] < cu_seqlens[i - 1]) {
      reject("cu_seqlens falls from {} to {} at index {}", cu_seqlens[i - 1], cu_seqlens[i], i);
    }
    lengths.push_back(cu_seqlens[i] - cu_seqlens[i - 1]);
  }
  if (rows && cu_seqlens.back() != *rows) {
    reject("cu_seqlens ends at {}, but there are {} tokens", cu_seqlens.back(), *rows);
  }
  return lengths;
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
