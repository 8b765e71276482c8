// delta.backward over whole tensors: the gradients of ⟨o, d_o⟩ + ⟨final_state, d_final_state⟩.
// Every function returns one for each floating-point input of the forward pass.
#pragma once

#include "assay/reference/delta/backward_problem.h"
#include "assay/reference/delta/schedule.h"

namespace assay::delta {

// In double: what kernels are judged against.
TensorMap backward(const BackwardProblem& problem);
TensorMap backward(const BackwardProblem& problem, const Schedule& schedule);

// At 50 digits, rounded to double at the end.
TensorMap backward_precise(const BackwardProblem& problem);
// The same from the forward pass alone, by central differences. It takes two passes an element.
TensorMap backward_by_differences(const BackwardProblem& problem);

// What a correct kernel of this precision could return. Each gradient has its input's type.
TensorMap backward_model(const BackwardProblem& problem, const Precision& precision, int model);

}  // namespace assay::delta
