// The comparisons that other projects' tests use. Each is NaN, or false, if the result has a NaN.
#pragma once

#include "assay/core/tensor.h"

namespace assay::fuzz {

// ‖result − truth‖ / ‖truth‖, over the whole tensor.
double relative_distance(const Tensor& result, const Tensor& truth);
double largest_difference(const Tensor& result, const Tensor& truth);
// Every element is within absolute + relative · |truth|.
bool within_sum(const Tensor& result, const Tensor& truth, double absolute, double relative);
// Every element is within `tolerance`, absolutely or relatively.
bool within_either(const Tensor& result, const Tensor& truth, double tolerance);

}  // namespace assay::fuzz
