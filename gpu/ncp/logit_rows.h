// The pass over the logits behind token_loss.h.
#pragma once

#include "assay/gpu/ncp/launch.h"

namespace assay::gpu::ncp {

inline constexpr int kNoTarget = -1;

struct LogitRows {
  int tokens;
  int vocabulary;
  FloatType type;
  FloatType gradient_type;  // If it is another, `type` is fp32 and the rows of both are aligned.
  Input<2> logits;
  Output<2> gradients;  // May be null.
  const int* targets;
  const float* scale;  // Of the gradients.
  float* losses;
  float* row_sums;  // As in CrossEntropy.
};

void score_rows(const LogitRows& rows, Queue& queue);

}  // namespace assay::gpu::ncp
