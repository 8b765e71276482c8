#include "assay/reference/delta/backward.h"
#include "assay/reference/delta/chunked_backward.h"

namespace assay::delta {

TensorMap backward(const BackwardProblem& problem) {
  return backward(problem, {.form = Form::direct, .chunk_rows = 32});
}

TensorMap backward(const BackwardProblem& problem, const Schedule& schedule) {
  return differentiate_exactly<double>(
      problem, [&](const auto& head, const auto& upstream, const auto& exact) {
        return differentiate(head, upstream, schedule, exact);
      });
}

}  // namespace assay::delta
