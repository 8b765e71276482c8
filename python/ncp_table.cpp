// The tensors and options of NCP's contracts, from which assay.ops makes its operators.
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "assay/properties/ncp/operation.h"
#include "assay/python/parts.h"

namespace assay::python {
namespace {

using Json = nlohmann::json;

// "input" stands for the floating-point type that the call is made in.
std::string_view type_name(std::optional<DType> dtype) { return dtype ? name_of(*dtype) : "input"; }

Json entry_of(const ncp::Operation& operation) {
  Json entry{{"inputs", Json::array()}, {"outputs", Json::array()}, {"options", Json::array()}};
  for (const ncp::Input& input : operation.inputs) {
    entry["inputs"].push_back({{"name", input.name},
                               {"axes", input.axes},
                               {"dtype", type_name(ncp::fixed_type(input))},
                               {"is_updated", ncp::is_updated(input.kind)}});
  }
  for (const ncp::Output& output : operation.outputs) {
    entry["outputs"].push_back(
        {{"name", output.name}, {"axes", output.axes}, {"dtype", type_name(output.dtype)}});
  }
  for (const ncp::Option& option : operation.options) {
    Json choices = Json::array();
    for (const Value& choice : option.choices) choices.push_back(value_to_json(choice));
    entry["options"].push_back(
        {{"name", option.name}, {"choices", choices}, {"least", option.least}});
  }
  entry["takes_offsets"] = operation.packing != ncp::Packing::none;
  return entry;
}

}  // namespace

void define_ncp_table(nanobind::module_& module) {
  module.def("ncp_table", [] {
    Json table;
    for (const ncp::Operation& operation : ncp::operations()) {
      table[operation.name] = entry_of(operation);
    }
    return table.dump();
  });
}

}  // namespace assay::python
