// Every gradient at 50 digits. One file, since each costs a minute to compile and lint.
#include "assay/reference/delta/backward.h"
#include "assay/reference/delta/layer_forward.h"
#include "assay/reference/delta/recurrent_backward.h"
#include "assay/reference/differences.h"

namespace assay::delta {
namespace {

Precise loss_of(const BackwardProblem& problem) {
  const Arithmetic<Precise> exact;
  const PrefillProblem& p = problem.forward;
  Precise loss = 0;
  for (int64_t index = 0; index < p.sequences() * p.value_heads; ++index) {
    const HeadResult<Precise> result = recurrent(read_head(p, index, exact), exact);
    const HeadResult<Precise> upstream = read_upstream<Precise>(problem, index);
    loss += row_dots(result.o, upstream.o).sum() + row_dots(result.state, upstream.state).sum();
  }
  return loss;
}

}  // namespace

TensorMap backward_precise(const BackwardProblem& problem) {
  return differentiate_exactly<Precise>(problem, recurrent_backward<Precise>);
}

TensorMap backward_by_differences(const BackwardProblem& problem) {
  BackwardProblem wide = problem;
  PrefillProblem& p = wide.forward;
  for (Tensor* input : {&p.q, &p.k, &p.v, &p.beta, p.g ? &*p.g : nullptr,
                        p.initial_state ? &*p.initial_state : nullptr}) {
    if (input != nullptr) *input = input->to(DType::fp64).clone();
  }
  TensorMap gradients;
  for (const auto& [name, input] : wide.differentiated()) {
    gradients[name] = central_differences(input, [&] { return loss_of(wide); });
  }
  return gradients;
}

TensorMap layer_backward_by_differences(const LayerProblem& problem, const Tensor& d_y) {
  LayerProblem wide = problem;
  for (auto& [name, input] : wide.inputs) input = input.to(DType::fp64).clone();
  const Matrix<Precise> upstream =
      read_matrix<Precise>(d_y, 0, d_y.extent(0), d_y.extent(1), d_y.extent(1));
  TensorMap gradients;
  for (const auto& [name, input] : wide.inputs) {
    gradients["d_" + name] = central_differences(
        input, [&] { return row_dots(LayerForward<Precise>(wide).y, upstream).sum(); });
  }
  return gradients;
}

}  // namespace assay::delta
