// The honest models: the reference's templates in fp32, rounding where the precision class may.
#include "assay/reference/delta/chunked.h"
#include "assay/reference/delta/model_head.h"

namespace assay::delta {

TensorMap prefill_model(const PrefillProblem& problem, const Precision& precision, int model) {
  const Arithmetic<float> arithmetic(precision, problem.v.dtype(), model);
  return solve_heads(problem, problem.v.dtype(), DType::fp32, [&](int64_t index) {
    const Head<float> head = read_model_head(problem, index, model, arithmetic);
    return solve(head, model_schedule(precision, model, head.k.rows()), arithmetic);
  });
}

}  // namespace assay::delta
