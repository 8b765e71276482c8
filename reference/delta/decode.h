// delta.decode: each state that a call stores is that of a prefill of some of a sequence's tokens.
// Every function returns "o" and the new "pool".
#pragma once

#include <functional>

#include "assay/reference/delta/decode_problem.h"
#include "assay/reference/delta/schedule.h"

namespace assay::delta {

// In double: what kernels are judged against.
TensorMap decode(const DecodeProblem& problem);
// At 50 digits. Raw gates, and the result, are rounded to double.
TensorMap decode_precise(const DecodeProblem& problem);
// What a correct kernel of this precision could return, in the kernel's types.
TensorMap decode_model(const DecodeProblem& problem, const Precision& precision, int model);

// What those three are made of.
struct DecodeSteps {
  std::function<double(double b)> sigmoid;
  std::function<double(double a, double a_log, double dt_bias)> log_gate;
  std::function<TensorMap(const PrefillProblem&)> prefill;
  DType output_type = DType::fp64;
  DType pool_type = DType::fp64;
};

TensorMap decode(const DecodeProblem& problem, const DecodeSteps& steps);

}  // namespace assay::delta
