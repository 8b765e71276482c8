// Which normalisation someone's loss uses, from one call on small exact numbers.
#pragma once

#include "assay/properties/ncp/model_checks.h"

namespace assay::ncp {

struct LossSubject {
  int64_t width = 4096;
  int64_t segments = 32;
  int64_t codewords = 128;
  // "equation", "algorithm" or "element". Empty: any of them passes.
  std::string expected{};
  std::optional<DType> computes_in{};
};

// Takes two fp32 tensors, and returns one number.
using LossFunction = std::function<Tensor(const Tensor&, const Tensor&)>;

// loss(predicted, concepts), both [M, d]. The function does the shift.
CheckResult check_concept_loss(const LossFunction& loss, const LossSubject& subject);
// loss(concepts [M, d], codebook [S, N, d/S]). The function does the assignment.
CheckResult check_vq_loss(const LossFunction& loss, const LossSubject& subject);

}  // namespace assay::ncp
