// delta.conv on the GPU, for up to 8 taps.
#pragma once

#include "assay/gpu/rowwise/launch.h"

namespace assay::gpu::layer {

using namespace rowwise;

struct ConvInputs : Arguments {
  int tokens = 0;  // T
  int width = 0;   // d
  int taps = 0;    // W
  bool silu = true;
  Documents sequences;     // Without offsets, `count` sequences of equal length.
  Input<2> x;              // [T, d]
  Input<2> weight;         // [d, W]
  Input<1> bias;           // May be null.
  Input<3> initial_state;  // [N, W − 1, d]. Null: zeros.
};
struct Conv : ConvInputs {
  Output<2> out;
  // Null: not wanted. It may be `initial_state` for one token of each sequence, with no offsets.
  Output<3> final_state;
};
struct ConvBackward : ConvInputs {
  Input<2> d_out;
  Input<3> d_final_state;  // Null: zeros.
  Output<2> d_x;
  Output<2> d_weight;
  Output<1> d_bias;           // Null: not wanted.
  Output<3> d_initial_state;  // The same.
};

void enqueue(const Conv& a, Queue& queue);
void enqueue(const ConvBackward& a, Queue& queue);

}  // namespace assay::gpu::layer
