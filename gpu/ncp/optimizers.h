// One step on one matrix, in place. See launch.h. `type` is that of the gradient.
#pragma once

#include "assay/gpu/ncp/launch.h"

namespace assay::gpu::ncp {

struct Step : Arguments {
  int rows = 0;
  int columns = 0;
  double rate = 0;
  double decay = 0.1;
  Strided<float, 2> weight;
  Input<2> gradient;
};

// On cuBLAS, which is loaded at the first launch. It iterates in bf16 for a bf16 gradient, in tf32
// for an fp16 one, whose range would be too small, and else in fp32.
struct Muon : Step {
  double momentum = 0.95;
  bool nesterov = true;
  double update_scale = 0.2;
  Strided<float, 2> buffer;
};

struct AdamW : Step {
  int64_t step = 1;
  double beta1 = 0.9;
  double beta2 = 0.95;
  double epsilon = 1e-8;
  Strided<float, 2> mean;
  Strided<float, 2> square;
};

void enqueue(const Muon& a, Queue& queue);
void enqueue(const AdamW& a, Queue& queue);

}  // namespace assay::gpu::ncp
