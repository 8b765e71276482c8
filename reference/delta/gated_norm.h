// The norm on the output of DeltaProduct's layer: weight ⊙ x / rms(x) ⊙ SiLU(gate), row by row.
#pragma once

#include "assay/reference/autodiff/algebra.h"

namespace assay::delta {

inline autodiff::Var gated_norm(const autodiff::Var& x, const autodiff::Var& gate,
                                const autodiff::Var& weight, double epsilon) {
  autodiff::Tape& tape = x.tape();
  // Qwen3.5's own rounds to the input type on both sides of the weight.
  const autodiff::Var normalized = tape.activation(tape.normalize(x, false, epsilon));
  return tape.activation(normalized * weight) * apply(autodiff::Function::silu, gate);
}

}  // namespace assay::delta
