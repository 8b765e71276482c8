#pragma once

#include <span>

#include "assay/fuzz/delta/emulation.h"

namespace assay::fuzz {

struct PlantedFault {
  Fault fault;
  const char* kind;
  const char* name;
  const char* summary;
  // What a kernel must have before it can have this fault, if anything. See TestRule::features.
  const char* needs = "";
};

std::span<const PlantedFault> planted_faults();

// The emulation and the name must outlive the kernel.
assay_kernel emulated_kernel(const char* name, Emulation& emulation);

}  // namespace assay::fuzz
