#include "assay/properties/on_tape.h"

#include <algorithm>

#include "assay/reference/input_checks.h"

namespace assay {
namespace {

using autodiff::Var;
using autodiff::Vars;

// Of all outputs at once, since a tape goes backwards only once.
void differentiate(const Vars& outputs, const std::vector<Tensor>& upstream) {
  autodiff::Tape& tape = outputs.front().tape();
  if (outputs.size() == 1) return tape.backward(outputs.front(), upstream.front());
  Vars columns;
  std::vector<Tensor> gradients;
  for (size_t i = 0; i < outputs.size(); ++i) {
    columns.push_back(with_columns(outputs[i], 1));
    gradients.push_back(upstream[i].to(DType::fp64).reshaped({upstream[i].size()}));
  }
  tape.backward(stack(columns), concatenate(gradients));
}

}  // namespace

Var Arguments::optional(const std::string& name) const {
  return vars.contains(name) ? vars.at(name) : Var{};
}

Integers Arguments::integers(const std::string& name) const {
  const Tensor& tensor = problem.call.inputs.at(name);
  return integers_of(tensor.reshaped({tensor.size()}), name);
}

TensorMap OnTape::solve(const Operation& operation, const Problem& problem,
                        autodiff::Tape& tape) const {
  Arguments arguments{problem, problem.settings, {}};
  std::vector<Tensor> upstream;
  for (const TensorSpec& spec : operation.tensors) {
    if (spec.role == Role::output || spec.is_integral() || !spec.is_present(problem.settings))
      continue;
    const Tensor& input = problem.call.inputs.at(spec.name);
    if (spec.kind == Kind::upstream) {
      upstream.push_back(input);
    } else {
      arguments.vars[spec.name] = tape.input(input, is_backward && spec.has_gradient);
    }
  }
  const Vars computed = compute(arguments);
  if (is_backward) differentiate(computed, upstream);
  TensorMap results;
  auto next = computed.begin();
  for (const Role role : {Role::output, Role::in_out}) {
    for (const TensorSpec& spec : operation.tensors) {
      if (spec.role != role || !spec.is_present(problem.settings)) continue;
      const Tensor values =
          is_backward ? tape.gradient(arguments[spec.gradient_of]) : tape.value(*next++);
      results[spec.name] = values.reshaped(problem.shape_of(spec.axes));
    }
  }
  return results;
}

Results OnTape::operator()(const Operation& operation, const Calls& calls,
                           const std::optional<HonestModel>& model) const {
  Results all;
  for (const Call& call : calls) {
    const Problem problem = parse(operation, call);
    const auto tape =
        model ? autodiff::model_tape(model->precision.level, problem.input_type, model->index)
              : autodiff::fp64_tape();
    for (auto& [name, result] : all.emplace_back(solve(operation, problem, *tape))) {
      const DType type = operation.tensor(name)->type_for(problem.input_type);
      if (model || !is_floating(type)) result = result.to(type);
    }
  }
  return all;
}

std::vector<Operation> with_backward(Operation forward, const Compute& compute) {
  forward.forms = OnTape{compute};
  std::vector<Operation> both{complete(forward)};
  Operation backward = backward_of(forward);
  backward.forms = OnTape{compute, true};
  if (std::ranges::count(backward.tensors, Role::output, &TensorSpec::role) > 0)
    both.push_back(complete(backward));
  return both;
}

}  // namespace assay
