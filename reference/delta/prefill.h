// delta.prefill over whole tensors. Every function returns "o" and "final_state", and uses all
// cores.
#pragma once

#include "assay/reference/delta/prefill_problem.h"
#include "assay/reference/delta/schedule.h"

namespace assay::delta {

// In double: what kernels are judged against.
TensorMap prefill(const PrefillProblem& problem);
TensorMap prefill(const PrefillProblem& problem, const Schedule& schedule);

// At 50 digits, rounded to double at the end.
TensorMap prefill_precise(const PrefillProblem& problem, const Schedule& schedule = {});
// The largest difference between two schedules' results, both at 50 digits.
double precise_difference(const PrefillProblem& problem, const Schedule& a, const Schedule& b);

// What a correct kernel of this precision could return, in the kernel's output types.
TensorMap prefill_model(const PrefillProblem& problem, const Precision& precision, int model);

}  // namespace assay::delta
