// Measures of a transition or a state. Each throws InputError unless it gets a finite matrix.
#pragma once

#include <vector>

#include "assay/core/tensor.h"

namespace assay::delta {

// Largest first.
std::vector<double> singular_values(const Tensor& matrix);
// The exponential of the entropy of σ_i / Σσ: from 1 to the rank, and 0 for zeros.
double effective_rank(const Tensor& matrix);
// Whether no product of such transitions can grow. A spectral radius of 1 does not show that.
bool cannot_expand(const Tensor& transition);

}  // namespace assay::delta
