// A head's inputs as an honest model sees them.
#pragma once

#include "assay/reference/delta/head.h"

namespace assay::delta {

inline Head<float> read_model_head(const PrefillProblem& problem, int64_t index, int model,
                                   const Arithmetic<float>& arithmetic) {
  // A kernel need not clamp the gates that real models have, and then its gate sums are coarser.
  const double lowest_gate = model % 2 == 0 ? kResetGate : 8 * kResetGate;
  Head<float> head = read_head(problem, index, arithmetic, lowest_gate);
  arithmetic.round_if_declared("beta", head.beta);
  if (problem.l2norm) {
    arithmetic.round_if_declared("normalised", head.q);
    arithmetic.round_if_declared("normalised", head.k);
  }
  return head;
}

}  // namespace assay::delta
