// What NCP's argument structs share. docs/ncp-operations.md names their tensors.
#pragma once

#include "assay/gpu/rowwise/launch.h"

namespace assay::gpu::ncp {

using namespace rowwise;

// What each squared distance is divided by: 1, the segments, or the width.
enum class Normalization : uint8_t { equation, algorithm, element };

inline double divisor_of(Normalization normalization, int segments, int64_t width) {
  if (normalization == Normalization::equation) return 1;
  return static_cast<double>(normalization == Normalization::algorithm ? segments : width);
}

}  // namespace assay::gpu::ncp
