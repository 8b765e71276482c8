// delta.gated_norm on the GPU, for widths up to 8192.
#pragma once

#include "assay/gpu/rowwise/launch.h"

namespace assay::gpu::layer {

using namespace rowwise;

struct GatedNormInputs : Arguments {
  int tokens = 0;  // T
  int width = 0;   // d
  float epsilon = 1e-6F;
  Input<2> x;
  Input<2> gate;
  Input<1> weight;
};
struct GatedNorm : GatedNormInputs {
  Output<2> out;
};
struct GatedNormBackward : GatedNormInputs {
  Input<2> d_out;
  Output<2> d_x;
  Output<2> d_gate;
  Output<1> d_weight;
};

void enqueue(const GatedNorm& a, Queue& queue);
void enqueue(const GatedNormBackward& a, Queue& queue);

}  // namespace assay::gpu::layer
