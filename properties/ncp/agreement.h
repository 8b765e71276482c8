// How far two results of one model are apart.
#pragma once

#include <optional>

#include "assay/core/tensor.h"

namespace assay::ncp {

double rms(const Tensor& tensor);
// The RMS of the difference, over that of `expected` or `floor` if that is larger. Infinite where
// that is not a number.
double relative_gap(const Tensor& actual, const Tensor& expected, double floor = 0);
// The gap at which half of the type's digits agree: 2.4e-4 for fp32, and 0.06 for bf16.
double half_the_digits(DType returned, std::optional<DType> computes_in);

}  // namespace assay::ncp
