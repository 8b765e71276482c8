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
  // Only the loader of Python functions reads those from "reference" on.
  const Names nested{"domain",  "conventions", "promises", "rounds", "reference",
                     "example", "sizes",       "kinds",    "forms",  "axes"};
  Names known{"op",
              "like",
              "device",
              "precision",
              "chunk_rows",
              "variants",
              "allocates_outputs",
              "arrays",
              "has_candidates"};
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

const Operation& operation_of(const Settings& fields,
                              const std::vector<const Operation*>& operations) {
  if (fields.has("op")) return find_operation(fields.text("op"), operations);
  if (!fields.has("like")) reject("name the kernel's operation (--op) or a preset (--like)");
  Names presets;
  for (const Operation* operation : operations) {
    for (const Preset& preset : operation->presets) {
      if (preset.name == fields.text("like")) return *operation;
      if (std::ranges::find(presets, preset.name) == presets.end()) presets.push_back(preset.name);
    }
  }
  reject("unknown preset '{}': use one of {}", fields.text("like"), fmt::join(presets, ", "));
}

Json preset_of(const Operation& operation, const Settings& fields) {
  if (!fields.has("like")) return Json::object();
  const auto& presets = operation.presets;
  if (presets.empty()) reject("{} has no presets, so leave out --like", operation.name);
  require_known(fields.text("like"), names_of(presets), "preset");
  return Json::parse(std::ranges::find(presets, fields.text("like"), &Preset::name)->declaration);
}

Precision precision_of(const Operation& operation, const Json& json, const Settings& fields) {
  Precision precision;
  if (fields.has("precision")) precision.level = parse_precision_class(fields.text("precision"));
  if (fields.has("chunk_rows")) {
    const int64_t rows = fields.integer("chunk_rows");
    if (rows < 1 || rows > 1024) reject("chunk_rows must be from 1 to 1024, not {}", rows);
    precision.chunk_rows = std::max(precision.chunk_rows, rows);
  }
  Names known;
  for (const auto& [name, words] : operation.roundings) known.push_back(name);
  for (const std::string& name : list_of_names(json, "rounds")) {
    if (known.empty()) reject("{} has nothing to list under rounds", operation.name);
    require_known(name, known, "rounding");
    precision.rounds.insert(name);
  }
  return precision;
}

// A misspelt name or value would otherwise change what is tested, and say nothing.
void require_sensible(const Domain& domain, const Operation& operation) {
  Names known = names_of(operation.knobs);
  known.insert(known.end(), operation.traits.begin(), operation.traits.end());
  for (const std::string& name : domain.names()) {
    require_known(name, known, "name in the domain");
    const Knob* knob = operation.knob(name);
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

void read_domain(const Json& json, Declaration& declaration) {
  const Operation& operation = *declaration.operation;
  Json limits = json.value("domain", Json::object());
  require_sensible(Domain::parse(limits), operation);
  for (const Knob& knob : operation.knobs) {
    if (!knob.on_request) continue;
    if (!limits.contains(knob.name)) {
      limits[knob.name] = value_to_json(knob.choices.front());
    } else if (operation.option(knob.name) != nullptr) {
      declaration.requested.set(knob.name, knob.choices.front());
    }
  }
  declaration.domain = Domain::parse(limits);
}

}  // namespace

Precision Declaration::precision_for(const Calls& calls) const {
  Precision result = precision;
  const auto has_narrow_inputs = [&](const Call& call) {
    const Settings traits = operation->describe(call);
    return traits.has("dtype") && size_of(parse_dtype(traits.text("dtype"))) == 2;
  };
  if (class_follows_type && std::ranges::none_of(calls, has_narrow_inputs)) {
    result.level = PrecisionClass::fp32;
  }
  return result;
}

const Operation& find_operation(const std::string& op,
                                const std::vector<const Operation*>& operations) {
  Names known;
  for (const Operation* operation : operations) {
    if (operation->name == op) return *operation;
    known.push_back(operation->name);
  }
  reject("unknown operation '{}': use one of {}", op, fmt::join(known, ", "));
}

Declaration parse_declaration(const std::vector<std::string>& layers,
                              const std::vector<const Operation*>& operations) {
  const auto stacked_on = [&](Json json) {
    for (const std::string& layer : layers) {
      json.merge_patch(parse_json_object(layer, "the declaration"));
    }
    return json;
  };
  const Settings stated = plain_fields(stacked_on(Json::object()));
  const Operation& operation = operation_of(stated, operations);
  const Json json = stacked_on(preset_of(operation, stated));
  const Settings fields = plain_fields(json);

  Declaration result{.operation = &operation, .precision = precision_of(operation, json, fields)};
  result.class_follows_type = !fields.has("precision") && operation.uses_tensor_cores;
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
  read_domain(json, result);
  result.conventions = json.value("conventions", Json::object()).get<Settings>();
  operation.check_conventions(result.conventions);

  Names promisable;
  for (const Property& property : operation.properties) {
    if (property.needs_promise) promisable.push_back(property.name);
  }
  for (const std::string& promise : list_of_names(json, "promises")) {
    require_known(promise, promisable, "promise");
    result.promises.insert(promise);
  }
  return result;
}

}  // namespace assay
