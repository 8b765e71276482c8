#include "assay/properties/engine/declaration.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "assay/core/error.h"

namespace assay {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

template <class Named>
Names names_of(const std::vector<Named>& items) {
  Names names;
  names.reserve(items.size());
  for (const Named& item : items) names.push_back(item.name);
  return names;
}

void require_known(const std::string& name, const Names& known, const char* what) {
  if (std::ranges::find(known, name) == known.end()) {
    reject("unknown {} '{}': use one of {}", what, name, fmt::join(known, ", "));
  }
}

Names list_of_names(const Json& json, const char* key) {
  const Json list = json.value(key, Json::array());
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_string))) {
    reject("{} must be a list of names, not {}", key, list.dump());
  }
  return list.get<Names>();
}

// The fields that hold one value each.
Settings plain_fields(const Json& json) {
  const Names nested{"domain", "conventions", "promises", "rounds"};
  Names known{"op",    "like", "device", "precision", "chunk_rows", "variants", "allocates_outputs",
              "arrays"};
  known.insert(known.end(), nested.begin(), nested.end());
  Settings fields;
  for (const auto& [key, value] : json.items()) {
    require_known(key, known, "field of a declaration");
    if (std::ranges::find(nested, key) != nested.end()) continue;
    if (value.is_structured()) reject("{} must be a single value, not {}", key, value.dump());
    fields.set(key, value_from_json(value));
  }
  return fields;
}

const Contract& contract_of(const Settings& fields, const std::vector<const Contract*>& contracts) {
  if (fields.has("op")) return find_contract(fields.text("op"), contracts);
  if (!fields.has("like")) reject("name the kernel's operation (--op) or a preset (--like)");
  Names presets;
  for (const Contract* contract : contracts) {
    for (const Preset& preset : contract->outline().presets) {
      if (preset.name == fields.text("like")) return *contract;
      if (std::ranges::find(presets, preset.name) == presets.end()) presets.push_back(preset.name);
    }
  }
  reject("unknown preset '{}': use one of {}", fields.text("like"), fmt::join(presets, ", "));
}

Json preset_of(const Contract& contract, const Settings& fields) {
  if (!fields.has("like")) return Json::object();
  const auto& presets = contract.outline().presets;
  if (presets.empty()) reject("{} has no presets, so leave out --like", contract.name());
  require_known(fields.text("like"), names_of(presets), "preset");
  return Json::parse(std::ranges::find(presets, fields.text("like"), &Preset::name)->declaration);
}

Precision precision_of(const Json& json, const Settings& fields) {
  Precision precision;
  if (fields.has("precision")) precision.level = parse_precision_class(fields.text("precision"));
  if (fields.has("chunk_rows")) {
    const int64_t rows = fields.integer("chunk_rows");
    if (rows < 1 || rows > 1024) reject("chunk_rows must be from 1 to 1024, not {}", rows);
    precision.chunk_rows = std::max(precision.chunk_rows, rows);
  }
  for (const std::string& name : list_of_names(json, "rounds")) {
    require_known(name, {"beta", "normalised"}, "rounding");
    (name == "beta" ? precision.rounds_beta : precision.rounds_normalised) = true;
  }
  return precision;
}

// A misspelt name or value would otherwise change what is tested, and say nothing.
void require_sensible(const Domain& domain, const Contract& contract) {
  Names known = names_of(contract.outline().knobs);
  known.insert(known.end(), contract.outline().traits.begin(), contract.outline().traits.end());
  for (const std::string& name : domain.names()) {
    require_known(name, known, "name in the domain");
    const Knob* knob = contract.knob(name);
    if (knob == nullptr) continue;
    for (const Value& value : domain.named_values(name)) {
      const auto fits = [&](const Value& choice) {
        if (std::holds_alternative<Integers>(choice)) {
          return std::holds_alternative<int64_t>(value) && std::get<int64_t>(value) >= 0;
        }
        if (std::holds_alternative<int64_t>(choice)) {
          // 0 is no size, but an option such as a window may have it.
          return value.index() == choice.index() &&
                 (std::get<int64_t>(value) > 0 || value == choice);
        }
        return same_value(choice, value) ||
               (std::holds_alternative<double>(choice) && value.index() == choice.index());
      };
      if (std::ranges::none_of(knob->choices, fits)) {
        reject("the domain gives {} the value {}, which it cannot take", name, to_string(value));
      }
    }
  }
}

}  // namespace

Precision Declaration::precision_for(const Calls& calls) const {
  Precision result = precision;
  const auto has_narrow_inputs = [&](const Call& call) {
    const Settings traits = contract->describe(call);
    return traits.has("dtype") && size_of(parse_dtype(traits.text("dtype"))) == 2;
  };
  if (class_follows_type && std::ranges::none_of(calls, has_narrow_inputs)) {
    result.level = PrecisionClass::fp32;
  }
  return result;
}

const Contract& find_contract(const std::string& op,
                              const std::vector<const Contract*>& contracts) {
  Names known;
  for (const Contract* contract : contracts) {
    if (contract->name() == op) return *contract;
    known.push_back(contract->name());
  }
  reject("unknown operation '{}': use one of {}", op, fmt::join(known, ", "));
}

Declaration parse_declaration(const std::vector<std::string>& layers,
                              const std::vector<const Contract*>& contracts) {
  const auto stacked_on = [&](Json json) {
    for (const std::string& layer : layers) {
      json.merge_patch(parse_json_object(layer, "the declaration"));
    }
    return json;
  };
  const Settings stated = plain_fields(stacked_on(Json::object()));
  const Contract& contract = contract_of(stated, contracts);
  const Json json = stacked_on(preset_of(contract, stated));
  const Settings fields = plain_fields(json);

  Declaration result{.contract = &contract, .precision = precision_of(json, fields)};
  result.class_follows_type = !fields.has("precision") && contract.outline().uses_tensor_cores;
  if (result.class_follows_type) result.precision.level = PrecisionClass::tensor_core;
  if (fields.has("like")) result.like = fields.text("like");
  if (fields.has("device")) result.device = fields.text("device");
  require_known(result.device, {"cpu", "cuda"}, "device");
  // Only the loader of Python functions reads it.
  if (fields.has("arrays")) {
    require_known(fields.text("arrays"), {"torch", "numpy", "jax", "cupy"}, "kind of arrays");
  }
  if (fields.has("variants")) result.variants = fields.integer("variants");
  if (result.variants < 0) reject("variants must not be negative");
  result.allocates_outputs = fields.has("allocates_outputs") && fields.flag("allocates_outputs");
  result.domain = Domain::parse(json.value("domain", Json::object()));
  require_sensible(result.domain, contract);
  result.conventions = json.value("conventions", Json::object()).get<Settings>();
  contract.check_conventions(result.conventions);

  Names promisable;
  for (const Property& property : contract.outline().properties) {
    if (property.needs_promise) promisable.push_back(property.name);
  }
  for (const std::string& promise : list_of_names(json, "promises")) {
    require_known(promise, promisable, "promise");
    result.promises.insert(promise);
  }
  return result;
}

}  // namespace assay
