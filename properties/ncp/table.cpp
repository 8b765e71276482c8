#include "assay/properties/ncp/table.h"

#include <algorithm>

#include "assay/properties/ncp/causal_property.h"
#include "assay/properties/ncp/entries.h"
#include "assay/properties/ncp/presets.h"
#include "assay/properties/ncp/workloads.h"

namespace assay::ncp {
namespace {

Operation described(Operation operation) {
  operation.name = "ncp." + operation.name;
  if (!operation.packing && operation.tensor("cu_seqlens") != nullptr)
    operation.packing = Packing{"T"};
  operation.uses_tensor_cores = !operation.products.empty();
  add_axes(operation);
  return operation;
}

void finish(const Entry& entry, Operation& operation) {
  operation.presets = presets_of(operation);
  operation.workloads = workloads_of(operation);
  if (operation.packing && operation.tensor("out") != nullptr) {
    operation.properties.insert(
        operation.properties.begin(),
        {"causal", "a changed future leaves the past bit-identical", ignores_the_future});
  }
  for (TensorSpec& spec : operation.tensors) {
    if (entry.is_linear && operation.tensor("d_" + spec.name) != nullptr) spec.is_read = false;
  }
  for (Family& family : operation.families) {
    if (family.name == "strides") family.name = "views";
    if (family.name != "masked") continue;
    // With either, a masked logit makes the answer infinite.
    if (operation.option("raw") != nullptr) family.needs.set("raw", false);
    if (operation.option("label_smoothing") != nullptr) family.needs.set("label_smoothing", 0.0);
  }
}

}  // namespace

const std::vector<Operation>& operations() {
  static const std::vector<Operation> all = [] {
    std::vector<Operation> table;
    for (const Entries& part : {concept_path(), losses(), routes(), block_parts(), optimizers()}) {
      for (const Entry& entry : part) {
        for (const Operation& operation : with_backward(described(entry.operation), entry.compute))
          finish(entry, table.emplace_back(operation));
      }
    }
    return table;
  }();
  return all;
}

}  // namespace assay::ncp
