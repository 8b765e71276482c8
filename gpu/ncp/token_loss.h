// Cross-entropy, alone and fused with the head. See launch.h.
#pragma once

#include "assay/gpu/ncp/launch.h"

namespace assay::gpu::ncp {

// Row p is scored on label p + `ahead` of its document. −100 is ignored, and any other label
// outside the vocabulary makes the loss and the gradients NaN.
struct TokenLoss : Arguments {
  int tokens = 0;      // T
  int vocabulary = 0;  // V
  int ahead = 1;
  Strided<const int64_t, 1> labels;
  Documents documents;
  float* loss = nullptr;          // May be null.
  const float* d_loss = nullptr;  // With it, a launch also gives the gradients.
};

// Rows need no alignment, if those of `d_logits` are as far off as those of `logits`.
struct CrossEntropy : TokenLoss {
  Input<2> logits;
  Output<2> d_logits;  // May be `logits` itself.
  // [T, 2], or null. A launch without d_loss writes it. One with d_loss reads it, and so needs only
  // one pass over the logits.
  float* row_sums = nullptr;
};

// On cuBLAS, which is loaded at the first launch. Each matrix needs adjacent elements along its
// rows.
struct HeadLoss : TokenLoss {
  int width = 0;  // d
  Input<2> hidden;
  Input<2> weight;
  Output<2> d_hidden;
  Output<2> d_weight;
  // For the logits of some tokens at a time, and their gradient. d_weight is rounded once for each
  // such batch.
  size_t logits_bytes = 900'000'000;
};

void enqueue(const CrossEntropy& a, Queue& queue);
void enqueue(const HeadLoss& a, Queue& queue);

}  // namespace assay::gpu::ncp
