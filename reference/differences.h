// Derivatives by central differences, which certify the analytic ones.
#pragma once

#include <cmath>

#include "assay/reference/precise.h"

namespace assay {

// The gradient of loss() with respect to `input`, an fp64 tensor that the loss reads. At 50 digits
// the step can be so small that the result is right to the last bits of a double.
template <class Loss>
Tensor central_differences(Tensor input, Loss loss) {
  Tensor gradient(DType::fp64, input.shape());
  for (int64_t i = 0; i < input.size(); ++i) {
    const double x = input.get(i);
    if (!std::isfinite(x)) continue;
    const double step = std::max(std::abs(x), 0x1p-20) * 0x1p-40;
    input.set(i, x + step);
    const Precise above = loss();
    input.set(i, x - step);
    const Precise below = loss();
    input.set(i, x);
    gradient.set(i, static_cast<double>((above - below) / (Precise(x + step) - Precise(x - step))));
  }
  return gradient;
}

}  // namespace assay
