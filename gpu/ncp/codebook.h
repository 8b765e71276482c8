// The operations on a codebook. See launch.h.
//
// On Hopper, aligned rows and up to 128 codewords of up to 128 channels go to the tensor cores. All
// else takes far slower kernels.
#pragma once

#include "assay/gpu/ncp/launch.h"

namespace assay::gpu::ncp {

struct Segmented : Arguments {
  int concepts = 0;   // M
  int segments = 0;   // S
  int codewords = 0;  // N
  int channels = 0;   // w
  Input<3> codebook;
};

struct Assign : Segmented {
  Input<2> pooled;  // [M, S·w]
  Strided<int32_t, 2> index;
};

struct MixtureInputs : Segmented {
  bool raw = false;
  Input<3> logits;
};
struct Mixture : MixtureInputs {
  Output<2> predicted;
};
struct MixtureBackward : MixtureInputs {
  Input<2> d_predicted;
  Output<3> d_logits;
  Output<3> d_codebook;
};

// An index outside the codebook makes the loss NaN, and adds nothing to the gradient.
struct Assigned : Segmented {
  Normalization normalization = Normalization::algorithm;
  Input<2> pooled;
  Strided<const int32_t, 2> index;
};
struct VqLoss : Assigned {
  double commitment = 0;
  float* loss = nullptr;
};
struct VqLossBackward : Assigned {
  const float* d_loss = nullptr;
  Output<3> d_codebook;
};

void enqueue(const Assign& a, Queue& queue);
void enqueue(const Mixture& a, Queue& queue);
void enqueue(const MixtureBackward& a, Queue& queue);
void enqueue(const VqLoss& a, Queue& queue);
void enqueue(const VqLossBackward& a, Queue& queue);

}  // namespace assay::gpu::ncp
