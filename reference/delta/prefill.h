// delta.prefill over whole tensors. Every function returns "o" and "final_state", and uses all
// cores.
#pragma once

#include "assay/reference/delta/prefill_problem.h"
#include "assay/reference/precision.h"

namespace assay::delta {

enum class Form : uint8_t { recurrent, direct, wy };

// One of the many equal ways to order the computation.
struct Schedule {
  Form form = Form::recurrent;
  int64_t chunk_rows = 64;
  bool align_to_end = false;   // The short chunk comes first.
  bool other_operand = false;  // A product's factors go to its other operand.
  bool blockwise_inverse = false;
};

// In double: what kernels are judged against.
TensorMap prefill(const PrefillProblem& problem);
TensorMap prefill(const PrefillProblem& problem, const Schedule& schedule);

// At 50 digits, rounded to double at the end.
TensorMap prefill_precise(const PrefillProblem& problem, const Schedule& schedule = {});
// The largest difference between two schedules' results, both at 50 digits.
double precise_difference(const PrefillProblem& problem, const Schedule& a, const Schedule& b);

// What a correct kernel of this precision could return, in the kernel's output types.
inline constexpr int kPrefillModels = 16;
TensorMap prefill_model(const PrefillProblem& problem, const Precision& precision, int model);

}  // namespace assay::delta
