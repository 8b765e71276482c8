#include "assay/properties/engine/given_outputs.h"

#include <fmt/ranges.h>

#include "assay/core/error.h"
#include "assay/properties/engine/dialect.h"

namespace assay {
namespace {

using Types = std::map<std::string, TensorType>;

Types result_types(const Contract& contract, const Call& call) {
  Types types = contract.outputs(call);
  for (const auto& [name, tensor] : call.inputs) {
    if (contract.tensor(name)->role == Role::in_out) types[name] = {tensor.dtype(), tensor.shape()};
  }
  return types;
}

std::string own_name(const Contract& contract, const Types& types, const std::string& name) {
  const auto& others = contract.outline().dialect.names;
  std::string own = !types.contains(name) && others.contains(name) ? others.at(name) : name;
  if (types.contains(own)) return own;
  std::vector<std::string> known;
  known.reserve(types.size());
  for (const auto& item : types) known.push_back(item.first);
  reject("{} has no output {} here: use {}", contract.name(), name, fmt::join(known, ", "));
}

Tensor as_type(const std::string& name, const Tensor& tensor, const TensorType& type) {
  Shape folded = tensor.shape();
  if (folded.size() > 1 && folded.size() == type.shape.size() + 1) {
    folded[1] *= folded[0];
    folded.erase(folded.begin());
  }
  if (folded != type.shape) {
    reject("{} has shape {}, but must be {}", name, to_string(tensor.shape()),
           to_string(type.shape));
  }
  // Conversion would round a wrong fraction to the right index.
  if (is_floating(tensor.dtype()) && !is_floating(type.dtype)) {
    reject("{} has type {}, but must hold integers", name, name_of(tensor.dtype()));
  }
  return tensor.reshaped(type.shape).to(type.dtype);
}

}  // namespace

Judgement judge_given_outputs(const Declaration& declaration, const Call& given,
                              const TensorMap& outputs) {
  const Contract& contract = *declaration.contract;
  if (outputs.empty()) reject("there is no output to judge");
  Call call = given;
  call.conventions = declaration.conventions;
  call = understand(contract, call);
  if (const auto& convert = contract.outline().dialect.to_kernel_types) convert(call);
  contract.describe(call);

  const Calls calls{call};
  const Types types = result_types(contract, call);
  TensorMap results;
  for (const auto& [name, tensor] : outputs) {
    const std::string own = own_name(contract, types, name);
    if (!results.emplace(own, as_type(name, tensor, types.at(own))).second) {
      reject("the output {} is given twice", own);
    }
  }
  if (results.size() < types.size()) {
    // The truth stands in for the others.
    const Results truth = contract.reference(calls);
    for (const auto& [name, tensor] : truth.front()) {
      if (types.contains(name)) results.try_emplace(name, tensor.to(types.at(name).dtype));
    }
  }
  return Judge(contract, calls).judge({results}, declaration.precision);
}

std::string objection_to(const Declaration& declaration, const Judgement& judgement) {
  const std::string subject = fmt::format("{}, class {}", declaration.contract->name(),
                                          name_of(declaration.precision.level));
  if (const auto& finding = judgement.finding) {
    return fmt::format("{}: {}{}{}", subject, finding->summary,
                       finding->where.empty() ? "" : "\n  ", finding->where);
  }
  if (judgement.conclusive) return "";
  return subject + ": inconclusive: the truth is empty or not finite, or rounding could swamp it";
}

}  // namespace assay
