#include "assay/core/settings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "assay/core/error.h"
#include "assay/core/size_limits.h"

namespace assay {
namespace {

template <class Kind>
const Kind& get_as(const Settings& settings, const std::string& name, const char* kind) {
  const Value& value = settings.at(name);
  const auto* found = std::get_if<Kind>(&value);
  if (found == nullptr) reject("{} must be {}, not {}", name, kind, to_string(value));
  return *found;
}

int64_t integer_from_json(const nlohmann::json& json) {
  if (json.is_number_unsigned() && json.get<uint64_t>() > uint64_t{INT64_MAX}) {
    reject("{} is too large an integer", json.get<uint64_t>());
  }
  return json.get<int64_t>();
}

// Copying and printing JSON recurse, so a deep document could overflow the stack. The library's
// own callback could tell as well, but makes parsing quadratic in the number of objects.
bool is_too_deep(const std::string& json) {
  int64_t depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < json.size() && depth <= kDeepestJson; ++at) {
    const char next = json[at];
    if (next == '"') quoted = !quoted;
    if (quoted && next == '\\') ++at;
    if (!quoted && (next == '[' || next == '{')) ++depth;
    if (!quoted && (next == ']' || next == '}')) --depth;
  }
  return depth > kDeepestJson;
}

}  // namespace

std::string to_string(const Value& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text != nullptr ? *text : value_to_json(value).dump();
}

Value parse_value(const std::string& text) {
  const auto json = nlohmann::json::parse(text, nullptr, false);
  return json.is_discarded() ? Value(text) : value_from_json(json);
}

Value value_from_json(const nlohmann::json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return integer_from_json(json);
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  const auto is_integer = [](const nlohmann::json& item) { return item.is_number_integer(); };
  if (json.is_array() && std::all_of(json.begin(), json.end(), is_integer)) {
    Integers integers;
    for (const auto& item : json) integers.push_back(integer_from_json(item));
    return integers;
  }
  reject("expected a flag, a number, text or a list of integers, not this {}", json.type_name());
}

nlohmann::json value_to_json(const Value& value) {
  return std::visit([](const auto& held) { return nlohmann::json(held); }, value);
}

const Value& Settings::at(const std::string& name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) reject("{} is missing", name);
  return found->second;
}

bool Settings::flag(const std::string& name) const {
  return get_as<bool>(*this, name, "true or false");
}

int64_t Settings::integer(const std::string& name) const {
  return get_as<int64_t>(*this, name, "an integer");
}

double Settings::number(const std::string& name) const {
  if (const auto* value = std::get_if<bool>(&at(name))) return *value ? 1 : 0;
  if (const auto* value = std::get_if<int64_t>(&at(name))) return static_cast<double>(*value);
  return get_as<double>(*this, name, "a number");
}

const std::string& Settings::text(const std::string& name) const {
  return get_as<std::string>(*this, name, "text");
}

const Integers& Settings::integers(const std::string& name) const {
  return get_as<Integers>(*this, name, "a list of integers");
}

Settings Settings::with(const Settings& overrides) const {
  Settings result = *this;
  for (const auto& [name, value] : overrides) result.set(name, value);
  return result;
}

std::string to_string(const Settings& settings) {
  std::string text;
  for (const auto& [name, value] : settings) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", name, to_string(value));
  }
  return text;
}

void to_json(nlohmann::json& json, const Settings& settings) {
  json = nlohmann::json::object();
  for (const auto& [name, value] : settings) json[name] = value_to_json(value);
}

void from_json(const nlohmann::json& json, Settings& settings) {
  if (!json.is_object()) reject("expected names with values, not this {}", json.type_name());
  for (const auto& [name, value] : json.items()) settings.set(name, value_from_json(value));
}

nlohmann::json parse_json_object(const std::string& text, const std::string& what) {
  if (is_too_deep(text)) reject("{} is nested more than {} deep", what, kDeepestJson);
  try {
    auto json = nlohmann::json::parse(text);
    if (!json.is_object()) reject("{} is not a JSON object", what);
    return json;
  } catch (const nlohmann::json::exception& error) {
    reject("{} is not valid JSON: {}", what, error.what());
  }
}

}  // namespace assay
