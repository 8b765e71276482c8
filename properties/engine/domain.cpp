#include "assay/properties/engine/domain.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "assay/core/error.h"

namespace assay {
namespace {

std::optional<double> as_number(const Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<double>(*integer);
  if (const auto* number = std::get_if<double>(&value)) return *number;
  return std::nullopt;
}

}  // namespace

bool same_value(const Value& a, const Value& b) {
  return a == b || (as_number(a) && as_number(a) == as_number(b));
}

Domain::Limit Domain::parse_limit(const std::string& name, const nlohmann::json& json) {
  Limit limit;
  if (!json.is_object()) {
    std::vector<Value> values;
    for (const auto& item : json.is_array() ? json : nlohmann::json::array({json})) {
      values.push_back(value_from_json(item));
    }
    if (values.empty()) reject("the domain allows no value of {}", name);
    limit.values = values;
    return limit;
  }
  const std::map<std::string, int64_t*> fields{
      {"min", &limit.min}, {"max", &limit.max}, {"multiple_of", &limit.multiple_of}};
  for (const auto& [key, value] : json.items()) {
    if (!fields.contains(key) || !value.is_number_integer() || value < 0) {
      reject("the range of {} takes the whole numbers min, max and multiple_of, not {}: {}", name,
             key, value.dump());
    }
    *fields.at(key) = std::get<int64_t>(value_from_json(value));
  }
  if (limit.multiple_of < 1 || limit.max / limit.multiple_of * limit.multiple_of < limit.min) {
    reject("the range of {} is empty", name);
  }
  return limit;
}

Domain Domain::parse(const nlohmann::json& json) {
  if (!json.is_object()) reject("the domain must be an object, not this {}", json.type_name());
  Domain domain;
  for (const auto& [name, limit] : json.items()) domain.limits_[name] = parse_limit(name, limit);
  return domain;
}

std::vector<std::string> Domain::names() const {
  std::vector<std::string> names;
  names.reserve(limits_.size());
  for (const auto& [name, limit] : limits_) names.push_back(name);
  return names;
}

bool Domain::allows(const std::string& name, const Value& value) const {
  const auto found = limits_.find(name);
  if (found == limits_.end()) return true;
  if (const auto* list = std::get_if<Integers>(&value)) {
    return std::ranges::all_of(*list, [&](int64_t item) { return allows(name, item); });
  }
  const Limit& limit = found->second;
  if (limit.values) {
    return std::ranges::any_of(*limit.values, [&](const Value& v) { return same_value(v, value); });
  }
  const auto* x = std::get_if<int64_t>(&value);
  return x != nullptr && *x >= limit.min && *x <= limit.max && *x % limit.multiple_of == 0;
}

std::optional<std::string> Domain::first_outside(const Settings& settings) const {
  for (const auto& [name, value] : settings) {
    if (allows(name, value)) continue;
    const auto* list = std::get_if<Integers>(&value);
    if (list == nullptr) return fmt::format("{}={}", name, to_string(value));
    const auto is_allowed = [&, &knob = name](int64_t item) { return allows(knob, item); };
    return fmt::format("{} in {}", *std::ranges::find_if_not(*list, is_allowed), name);
  }
  return std::nullopt;
}

std::vector<Value> Domain::choose_from(const std::string& name,
                                       const std::vector<Value>& candidates) const {
  std::vector<Value> allowed;
  std::ranges::copy_if(candidates, std::back_inserter(allowed),
                       [&](const Value& value) { return allows(name, value); });
  if (!allowed.empty()) return allowed;
  for (const Value& value : named_values(name)) {
    const bool needs_list = std::holds_alternative<Integers>(candidates.front()) &&
                            std::holds_alternative<int64_t>(value);
    allowed.push_back(needs_list ? Value(Integers{std::get<int64_t>(value)}) : value);
  }
  return allowed;
}

std::optional<int64_t> Domain::at_most(const std::string& name, int64_t size) const {
  const auto found = limits_.find(name);
  if (found == limits_.end()) return size;
  std::vector<Value> candidates = named_values(name);
  candidates.emplace_back(size / found->second.multiple_of * found->second.multiple_of);
  std::optional<int64_t> best;
  for (const Value& candidate : candidates) {
    const auto* x = std::get_if<int64_t>(&candidate);
    if (x != nullptr && *x > 0 && *x <= size && *x > best && allows(name, *x)) best = *x;
  }
  return best;
}

std::vector<Value> Domain::named_values(const std::string& name) const {
  const auto found = limits_.find(name);
  if (found == limits_.end()) return {};
  const Limit& limit = found->second;
  if (limit.values) return *limit.values;
  const int64_t step = limit.multiple_of;
  std::vector<Value> ends{((std::max<int64_t>(limit.min, 1) - 1) / step + 1) * step};
  if (limit.max < std::numeric_limits<int64_t>::max()) ends.emplace_back(limit.max / step * step);
  return ends;
}

}  // namespace assay
