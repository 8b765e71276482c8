#include "assay/reference/delta/backward_problem.h"

#include "assay/core/error.h"
#include "assay/reference/input_checks.h"

namespace assay::delta {

TensorMap forward_inputs(TensorMap inputs) {
  inputs.erase("d_o");
  inputs.erase("d_final_state");
  return inputs;
}

void require_differentiable(const Conventions& conventions) {
  if (conventions.linear_gate) reject("delta.backward takes log gates only");
}

BackwardProblem::BackwardProblem(const TensorMap& inputs, const Settings& options,
                                 const Settings& convention_settings)
    : forward(forward_inputs(inputs), options, convention_settings),
      d_o(shaped_tensor(inputs, "d_o", forward.output_shape(), "[T, HV, V]")) {
  require_differentiable(forward.conventions);
  if (inputs.contains("d_final_state")) {
    d_final_state = shaped_tensor(inputs, "d_final_state", forward.state_shape(), "the state's");
  }
}

TensorMap BackwardProblem::differentiated() const {
  TensorMap inputs{
      {"d_q", forward.q}, {"d_k", forward.k}, {"d_v", forward.v}, {"d_beta", forward.beta}};
  if (forward.g) inputs["d_g"] = *forward.g;
  if (forward.initial_state) inputs["d_initial_state"] = *forward.initial_state;
  return inputs;
}

}  // namespace assay::delta
