// A head's inputs as an honest model sees them.
#pragma once

#include "assay/reference/delta/head.h"

namespace assay::delta {

inline Head<float> read_model_head(const PrefillProblem& problem, int64_t index,
                                   const Precision& precision, int model,
                                   const ModelArithmetic& arithmetic) {
  // A kernel need not clamp the gates that real models have, and then its gate sums are coarser.
  const double lowest_gate = model % 2 == 0 ? kResetGate : 8 * kResetGate;
  Head<float> head = read_head(problem, index, arithmetic, lowest_gate);
  if (precision.rounds_beta)
    arithmetic.rounding.to_input_type(ModelArithmetic::elements(head.beta));
  if (precision.rounds_normalised && problem.l2norm) {
    arithmetic.rounding.to_input_type(ModelArithmetic::elements(head.q));
    arithmetic.rounding.to_input_type(ModelArithmetic::elements(head.k));
  }
  return head;
}

}  // namespace assay::delta
