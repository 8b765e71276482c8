#pragma once

#include <limits>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "assay/core/settings.h"

namespace assay {

// 1 equals 1.0.
bool same_value(const Value& a, const Value& b);

// The cases that a kernel covers: limits on knobs and traits, by name. What is not named is free.
class Domain {
 public:
  // Each limit is a value, a list of values, or {"min": …, "max": …, "multiple_of": …}.
  static Domain parse(const nlohmann::json& json);

  std::vector<std::string> names() const;
  bool allows(const std::string& name, const Value& value) const;
  // The setting that is not allowed, as "key_dim=96".
  std::optional<std::string> first_outside(const Settings& settings) const;
  // Those of `candidates` that are allowed. If none is, values that the limit itself suggests.
  std::vector<Value> choose_from(const std::string& name,
                                 const std::vector<Value>& candidates) const;
  // The largest size that is allowed and not above this one.
  std::optional<int64_t> at_most(const std::string& name, int64_t size) const;
  // The values that the limit names: its list, or the ends of its range.
  std::vector<Value> named_values(const std::string& name) const;

 private:
  struct Limit {
    std::optional<std::vector<Value>> values;
    int64_t min = 0;
    int64_t max = std::numeric_limits<int64_t>::max();
    int64_t multiple_of = 1;
  };

  static Limit parse_limit(const std::string& name, const nlohmann::json& json);

  std::map<std::string, Limit> limits_;
};

}  // namespace assay
