#pragma once

#include "assay/properties/engine/operation.h"

namespace assay::ncp {

// A codeword that is not the nearest passes if its excess distance is within what the precision
// class can hide. Distances are taken about the mean of the segment's codewords, so a common offset
// earns no allowance. Of codewords at exactly the same distance, only the first passes.
std::optional<Complaint> judge_assignment(const Call& call, const TensorMap& outputs,
                                          const Precision& precision);

}  // namespace assay::ncp
