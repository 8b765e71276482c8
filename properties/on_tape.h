// Operations whose reference is written on a tape, from which their backward passes follow.
#pragma once

#include "assay/properties/engine/problem.h"
#include "assay/reference/autodiff/algebra.h"

namespace assay {

// A problem's floating-point inputs, as matrices of their last axis.
struct Arguments {
  const autodiff::Var& operator[](const std::string& name) const { return vars.at(name); }
  // Unset for an optional input that the call lacks.
  autodiff::Var optional(const std::string& name) const;
  Integers integers(const std::string& name) const;

  const Problem& problem;
  const Settings& options;
  std::map<std::string, autodiff::Var> vars;
};

// The outputs that the call has, and then the new values of its in-out tensors, in their order.
using Compute = std::function<autodiff::Vars(const Arguments&)>;

struct OnTape {
  // In fp64, whatever the tape computes in.
  TensorMap solve(const Operation& operation, const Problem& problem, autodiff::Tape& tape) const;
  Results operator()(const Operation& operation, const Calls& calls,
                     const std::optional<HonestModel>& model) const;

  Compute compute;
  bool is_backward = false;
};

// Null for an operation with other forms.
inline const OnTape* tape_of(const Operation& operation) {
  return operation.forms.target<OnTape>();
}

// The operation, and its backward pass if an input has a gradient. Both are complete.
std::vector<Operation> with_backward(Operation forward, const Compute& compute);

}  // namespace assay
