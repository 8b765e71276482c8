#pragma once

#include "assay/properties/ncp/operation.h"

namespace assay::ncp {

// A codeword that is not the nearest passes if its excess distance is within what the precision
// class can hide. Distances are taken about the mean of the segment's codewords, so a common offset
// earns no allowance. Of codewords at exactly the same distance, only the first passes.
std::optional<Complaint> judge_assignment(const Problem& problem, const Tensor& index,
                                          const Precision& precision);

}  // namespace assay::ncp
