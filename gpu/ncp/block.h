// The parts of a block that are no matrix product. See launch.h.
#pragma once

#include "assay/gpu/ncp/launch.h"

namespace assay::gpu::ncp {

// RMSNorm, or with a bias LayerNorm, for widths up to 8192.
struct NormInputs : Arguments {
  int tokens = 0;  // T
  int width = 0;   // d
  Input<2> x;
  Input<1> weight;
  Input<1> bias;  // May be null.
};
struct Norm : NormInputs {
  Output<2> out;
};
struct NormBackward : NormInputs {
  Input<2> d_out;
  Output<2> d_x;
  Output<1> d_weight;
  Output<1> d_bias;  // If there is a bias.
};

// With c rounded up to a power of two, and to 16 at least, c ≤ 512 and H·c ≤ 8192.
struct NormRopeInputs : Arguments {
  int tokens = 0;
  int heads = 0;       // H
  int head_width = 0;  // c
  bool per_head = false;
  double base = 500000;
  Documents documents;
  Input<3> x;
  Input<2> weight;
};
struct NormRope : NormRopeInputs {
  Output<3> out;
};
struct NormRopeBackward : NormRopeInputs {
  Input<3> d_out;
  Output<3> d_x;
  Output<2> d_weight;
};

struct SwigluInputs : Arguments {
  int tokens = 0;
  int width = 0;
  Input<2> gate;
  Input<2> up;
};
struct Swiglu : SwigluInputs {
  Output<2> out;
};
struct SwigluBackward : SwigluInputs {
  Input<2> d_out;
  Output<2> d_gate;
  Output<2> d_up;
};

void enqueue(const Norm& a, Queue& queue);
void enqueue(const NormBackward& a, Queue& queue);
void enqueue(const NormRope& a, Queue& queue);
void enqueue(const NormRopeBackward& a, Queue& queue);
void enqueue(const Swiglu& a, Queue& queue);
void enqueue(const SwigluBackward& a, Queue& queue);

}  // namespace assay::gpu::ncp
