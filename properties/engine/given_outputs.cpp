#include "assay/properties/engine/given_outputs.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "assay/core/error.h"
#include "assay/properties/engine/aliases.h"
#include "assay/properties/engine/judge.h"

namespace assay {
namespace {

TensorTypes result_types(const Operation& operation, const Call& call) {
  TensorTypes types = operation.outputs(call);
  for (const auto& [name, tensor] : call.inputs) {
    if (operation.tensor(name)->role == Role::in_out)
      types[name] = {tensor.dtype(), tensor.shape()};
  }
  return types;
}

std::string own_name(const Operation& operation, const TensorTypes& types,
                     const std::string& name) {
  const auto& others = operation.aliases.names;
  std::string own = !types.contains(name) && others.contains(name) ? others.at(name) : name;
  if (types.contains(own)) return own;
  std::vector<std::string> known;
  known.reserve(types.size());
  for (const auto& item : types) known.push_back(item.first);
  reject("{} has no output {} here: use {}", operation.name, name, fmt::join(known, ", "));
}

// The types of arrays from NumPy or a list say nothing about the kernel. And in the loosest class a
// kernel may keep a state or a loss in the type of its inputs.
bool has_wrong_type(const Tensor& tensor, DType wanted, const Call& given, PrecisionClass level) {
  const auto has_type = [&](DType type) {
    return std::ranges::any_of(given.inputs,
                               [&](const auto& item) { return item.second.dtype() == type; });
  };
  if (tensor.dtype() == wanted || !is_floating(wanted) || has_type(DType::fp64)) return false;
  return level < PrecisionClass::narrow_state || wanted != DType::fp32 || !has_type(tensor.dtype());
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

std::string objection_to_outputs(const Declaration& declaration, const Call& given,
                                 const TensorMap& outputs) {
  const Operation& operation = *declaration.operation;
  if (outputs.empty()) reject("there is no output to judge");
  Call call = given;
  call.conventions = declaration.conventions;
  call = understand(operation, call);
  operation.to_kernel_types(call);
  operation.describe(call);

  const Calls calls{call};
  const TensorTypes types = result_types(operation, call);
  const Precision precision = declaration.precision_for(calls);
  const std::string subject =
      fmt::format("{}, class {}: ", operation.name, name_of(precision.level));
  TensorMap results;
  for (const auto& [name, tensor] : outputs) {
    const std::string own = own_name(operation, types, name);
    if (!results.emplace(own, as_type(name, tensor, types.at(own))).second) {
      reject("the output {} is given twice", own);
    }
    if (tensor.dtype() == DType::fp32 && operation.tensor(own)->may_be_fp32) continue;
    if (has_wrong_type(tensor, types.at(own).dtype, given, precision.level)) {
      return subject + fmt::format("{} is {}, not {}", name, name_of(tensor.dtype()),
                                   name_of(types.at(own).dtype));
    }
  }
  Judge judge(operation, calls);
  judge.keep_to(results);
  // The truth stands in for the others, which an operation's own judge may read.
  for (const auto& [name, tensor] : judge.truth().front()) {
    if (types.contains(name)) results.try_emplace(name, tensor.to(types.at(name).dtype));
  }
  const Judgement judgement = judge.judge({results}, precision);
  if (const auto& finding = judgement.finding) {
    std::string text = subject + finding->summary;
    for (const auto& hint :
         {finding->where, judge.looser_class({results}, precision).value_or("")}) {
      if (!hint.empty()) text += "\n  " + hint;
    }
    return text;
  }
  if (judgement.conclusive()) return "";
  if (judgement.inconclusive.empty())
    return subject + "inconclusive: the truth is empty or not finite";
  return subject + "inconclusive: rounding alone could swamp " + judgement.inconclusive;
}

}  // namespace assay
