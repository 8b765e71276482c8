#include "assay/reference/delta/chunked.h"

namespace assay::delta {

TensorMap prefill(const PrefillProblem& problem) {
  // The fastest schedule at the usual head sizes.
  return prefill(problem, {.form = Form::direct, .chunk_rows = 16});
}

TensorMap prefill(const PrefillProblem& problem, const Schedule& schedule) {
  return solve_exactly<double>(problem, schedule);
}

}  // namespace assay::delta
