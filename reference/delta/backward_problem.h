#pragma once

#include <optional>

#include "assay/reference/delta/prefill_problem.h"

namespace assay::delta {

// One call of delta.backward, checked: that of the forward pass, and the gradients of its outputs.
struct BackwardProblem {
  // Throws InputError, naming the tensor and the cause.
  BackwardProblem(const TensorMap& inputs, const Settings& options,
                  const Settings& convention_settings = {});

  // The inputs that have a gradient, by that gradient's name: "d_q".
  TensorMap differentiated() const;

  PrefillProblem forward;
  Tensor d_o;
  std::optional<Tensor> d_final_state;
};

// Without d_o and d_final_state.
TensorMap forward_inputs(TensorMap inputs);
// Throws InputError for those of delta.prefill that the backward pass cannot have.
void require_differentiable(const Conventions& conventions);

}  // namespace assay::delta
