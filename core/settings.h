#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <variant>
#include <vector>

namespace assay {

using Integers = std::vector<int64_t>;
using Value = std::variant<bool, int64_t, double, std::string, Integers>;

std::string to_string(const Value& value);
// Reads "true", "3", "1e-6" or "[1, 2]" as such, and anything else as text.
Value parse_value(const std::string& text);
Value value_from_json(const nlohmann::json& json);
nlohmann::json value_to_json(const Value& value);

// Named values: a call's options, a recipe's knobs, a kernel's conventions.
// A getter throws InputError if the name is missing or holds another kind of value.
class Settings {
 public:
  using Map = std::map<std::string, Value>;

  Settings() = default;
  Settings(std::initializer_list<Map::value_type> values) : values_(values) {}

  bool has(const std::string& name) const { return values_.contains(name); }
  const Value& at(const std::string& name) const;
  bool flag(const std::string& name) const;
  int64_t integer(const std::string& name) const;
  double number(const std::string& name) const;  // Also of a flag or an integer.
  const std::string& text(const std::string& name) const;
  const Integers& integers(const std::string& name) const;

  void set(const std::string& name, Value value) { values_[name] = std::move(value); }
  void erase(const std::string& name) { values_.erase(name); }
  Settings with(const Settings& overrides) const;

  Map::const_iterator begin() const { return values_.begin(); }
  Map::const_iterator end() const { return values_.end(); }
  bool empty() const { return values_.empty(); }
  bool operator==(const Settings&) const = default;

 private:
  Map values_;
};

// "a=1, b=x"
std::string to_string(const Settings& settings);
void to_json(nlohmann::json& json, const Settings& settings);
void from_json(const nlohmann::json& json, Settings& settings);

// Parses a JSON object. `what` names it in errors.
nlohmann::json parse_json_object(const std::string& text, const std::string& what);

}  // namespace assay
