// Between tokens and concepts, and the concept loss. See launch.h.
//
// Offsets that do not go with `tokens` and `concepts` give wrong results, but reach no other
// memory.
#pragma once

#include "assay/gpu/ncp/launch.h"

namespace assay::gpu::ncp {

struct ConceptGrid : Arguments {
  int tokens = 0;    // T
  int concepts = 0;  // M
  int width = 0;     // d
  int span = 4;      // k
  Documents documents;
};

struct Pool : ConceptGrid {
  Input<2> hidden;
  Output<2> pooled;
};
struct PoolBackward : ConceptGrid {
  Input<2> d_pooled;
  Output<2> d_hidden;
};

// With a null `hidden` and `d_hidden`, these are the shift alone.
struct Inject : ConceptGrid {
  Input<2> hidden;
  Input<2> predicted;
  Output<2> out;
};
struct InjectBackward : ConceptGrid {
  Input<2> d_out;
  Output<2> d_hidden;
  Output<2> d_predicted;
};

// These do not read `tokens`.
struct ConceptPairs : ConceptGrid {
  Normalization normalization = Normalization::equation;
  int segments = 1;
  Input<2> predicted;
  Input<2> pooled;
};
struct ConceptLoss : ConceptPairs {
  float* loss = nullptr;
};
struct ConceptLossBackward : ConceptPairs {
  const float* d_loss = nullptr;
  Output<2> d_predicted;
};

void enqueue(const Pool& a, Queue& queue);
void enqueue(const PoolBackward& a, Queue& queue);
void enqueue(const Inject& a, Queue& queue);
void enqueue(const InjectBackward& a, Queue& queue);
void enqueue(const ConceptLoss& a, Queue& queue);
void enqueue(const ConceptLossBackward& a, Queue& queue);

}  // namespace assay::gpu::ncp
