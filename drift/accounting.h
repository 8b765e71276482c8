// What a scheme costs in memory.
#pragma once

#include "assay/drift/results.h"
#include "assay/reference/pace/scheme.h"

namespace assay::pace::drift {

// The scheme must fit the model.
ResidentBits resident_bits(const Scheme& scheme, const ModelShape& model);

// States over states and weights. It counts the allocated bits, where the scheme has them.
double memory_share(const ResidentBits& bits, const ModelShape& model, int64_t sequences,
                    double weight_bytes);

}  // namespace assay::pace::drift
