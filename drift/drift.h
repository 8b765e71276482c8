// How far a scheme's run strays from the unrounded one.
#pragma once

#include "assay/drift/head_run.h"

namespace assay::pace::drift {

// A token's drift takes all heads of all the sequences that reach it as one. A run that is not
// finite has infinite drift.
struct LayerDrift {
  DriftCurves by_token;
  double output = 0;  // Over the decoded tokens.
};

LayerDrift measure_drift(const Layer& layer, const Emulation& emulation);

// Medians over the layers, and means over the decoded tokens. Fills in only the drifts.
void summarise(const std::vector<LayerDrift>& layers, int64_t prompt, SchemeResult& result);

}  // namespace assay::pace::drift
