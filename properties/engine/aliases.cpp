#include "assay/properties/engine/aliases.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "assay/core/error.h"
#include "assay/reference/unknown_option.h"

namespace assay {
namespace {

std::string lower_case(std::string text) {
  for (char& letter : text) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return text;
}

std::string own_name(const Operation& operation, const std::string& name) {
  if (operation.tensor(name) != nullptr) return name;
  std::string lower = lower_case(name);
  if (operation.tensor(lower) != nullptr) return lower;
  const Aliases& aliases = operation.aliases;
  if (aliases.ambiguous.contains(lower)) {
    reject("{} is ambiguous: {}", name, aliases.ambiguous.at(lower));
  }
  return aliases.names.contains(lower) ? aliases.names.at(lower) : name;
}

Value scalar_value(const Tensor& scalar) {
  const double value = scalar.get(0);
  if (scalar.dtype() == DType::boolean) return value != 0;
  if (is_floating(scalar.dtype()) || std::abs(value) > 0x1p53) return value;
  return static_cast<int64_t>(value);
}

// An operation lists its options when it is given one that it lacks.
std::vector<std::string> options_of(const Operation& operation, Call call) {
  call.options = {{"", true}};
  try {
    operation.describe(call);
  } catch (const UnknownOption& error) {
    return error.known();
  }
  return {};
}

// Python spells a flag with a capital.
Value value_of(const std::string& text) {
  const std::string lower = lower_case(text);
  return parse_value(lower == "true" || lower == "false" ? lower : text);
}

}  // namespace

Call understand(const Operation& operation, const Call& call) {
  std::map<std::string, std::string> given_as;
  const auto claim = [&](const std::string& name) {
    std::string own = own_name(operation, name);
    const auto [earlier, is_new] = given_as.emplace(own, name);
    if (!is_new) reject("{} and {} both stand for {}: keep one", earlier->second, name, own);
    return own;
  };
  Call result{.conventions = call.conventions};
  for (const auto& [name, value] : call.options) result.options.set(claim(name), value);
  for (const auto& [name, tensor] : call.inputs) {
    const std::string own = claim(name);
    const TensorSpec* spec = operation.tensor(own);
    if (spec == nullptr && tensor.shape().empty()) {
      result.options.set(own, scalar_value(tensor));
    } else if (spec == nullptr || spec->role != Role::output) {
      result.inputs[own] = tensor;
    }
  }
  if (const auto& fold_batch = operation.aliases.fold_batch) fold_batch(result);
  return result;
}

Settings take_options(const Operation& operation, const Call& call, Metadata& metadata) {
  if (metadata.empty()) return {};
  const std::vector<std::string> known = options_of(operation, call);
  Settings options;
  std::erase_if(metadata, [&](const auto& entry) {
    const auto& [name, text] = entry;
    const std::string own = own_name(operation, name);
    const TensorSpec* spec = operation.tensor(own);
    if (spec != nullptr && spec->role != Role::output && !call.inputs.contains(own)) {
      reject("{} is in its metadata, but {} must be a tensor", name, own);
    }
    const auto option = std::ranges::find(known, lower_case(own), lower_case);
    if (option == known.end()) return false;
    const Value value = value_of(text);
    const Settings earlier = call.options.with(options);
    if (earlier.has(*option) && earlier.at(*option) != value) {
      reject("it gives {} as both {} and {}: keep one", *option, to_string(earlier.at(*option)),
             text);
    }
    options.set(*option, value);
    return true;
  });
  return options;
}

void require_no_options(const Operation& operation, const Call& call, Metadata metadata) {
  for (const char* field : {"format", "version", "op", "contents"}) metadata.erase(field);
  const Settings options = take_options(operation, {.inputs = call.inputs}, metadata);
  if (options.empty()) return;
  reject("its metadata has {}, but this format takes options only in 'contents'",
         to_string(options));
}

}  // namespace assay
