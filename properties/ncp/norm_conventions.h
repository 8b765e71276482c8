// The ways in which models define the same norm differently.
#pragma once

#include "assay/properties/engine/contract.h"
#include "assay/reference/ncp/operations.h"

namespace assay::ncp {

struct NormConventions {
  // Throws InputError.
  static NormConventions parse(const Settings& conventions);

  double epsilon = kEpsilon;
  bool adds_one = false;  // gain=1+w, as in Gemma and Qwen3.5.
};

std::vector<Probe> norm_probes();

}  // namespace assay::ncp
