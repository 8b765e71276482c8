// One step of Muon or AdamW, and the schedule of their rate.
#pragma once

#include "assay/reference/ncp/documents.h"

namespace assay::ncp {

struct Muon {
  struct State {
    Var weight;
    Var momentum;
  };
  State step(const State& state, const Var& gradient, double rate) const;

  double momentum = 0.95;
  double decay = 0.1;
  bool nesterov = true;
  double update_scale = 0.2;  // Times √max(rows, columns), which matches AdamW's step size.
};

// Five Newton–Schulz steps, which take every singular value that is not tiny to about 1.
Var orthogonalize(const Var& matrix);

struct AdamW {
  struct State {
    Var weight;
    Var mean;
    Var square;
  };
  // `number` starts at 1.
  State step(const State& state, const Var& gradient, double rate, int64_t number) const;

  double beta1 = 0.9;
  double beta2 = 0.95;
  double epsilon = 1e-8;
  double decay = 0.1;
};

// A straight line from 0 to the peak, then half a cosine to the floor.
struct Schedule {
  // `number` starts at 1.
  double rate(int64_t number) const;

  int64_t steps = 0;
  int64_t warm_up = 2000;
  double peak = 6e-5;
  double floor = 6e-6;
};

}  // namespace assay::ncp
