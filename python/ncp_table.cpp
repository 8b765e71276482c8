// The tensors and options of NCP's operations, from which assay.ops makes its operators.
#include <fmt/ranges.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "assay/properties/ncp/table.h"
#include "assay/python/parts.h"

namespace assay::python {
namespace {

using Json = nlohmann::json;

// "input" stands for the floating-point type that the call is made in.
std::string_view type_name(std::optional<DType> dtype) { return dtype ? name_of(*dtype) : "input"; }

// Without what a kernel gets only on request, which ours do not take.
Json entry_of(const Operation& operation) {
  Json entry{{"inputs", Json::array()}, {"outputs", Json::array()}, {"options", Json::array()}};
  for (const TensorSpec& spec : operation.tensors) {
    if (!spec.when.empty() || spec.kind == Kind::offsets) continue;
    entry[spec.role == Role::output ? "outputs" : "inputs"].push_back(
        {{"name", spec.name},
         {"axes", fmt::format("{}", fmt::join(spec.axes, ""))},
         {"dtype", type_name(spec.dtype)},
         {"is_updated", spec.role == Role::in_out}});
  }
  for (const Option& option : operation.options) {
    if (option.on_request) continue;
    Json choices = Json::array();
    for (const Value& choice : option.choices) choices.push_back(value_to_json(choice));
    entry["options"].push_back(
        {{"name", option.name}, {"choices", choices}, {"least", *option.least}});
  }
  entry["takes_offsets"] = operation.packing.has_value();
  return entry;
}

}  // namespace

void define_ncp_table(nanobind::module_& module) {
  module.def("ncp_table", [] {
    Json table;
    for (const Operation& operation : ncp::operations()) {
      table[operation.name] = entry_of(operation);
    }
    return table.dump();
  });
}

}  // namespace assay::python
