#include "assay/properties/ncp/agreement.h"

#include <algorithm>
#include <cmath>

#include "assay/core/error.h"

namespace assay::ncp {

double rms(const Tensor& tensor) {
  double squares = 0;
  for (const double value : tensor.values()) squares += value * value;
  return std::sqrt(squares / static_cast<double>(std::max<int64_t>(tensor.size(), 1)));
}

double relative_gap(const Tensor& actual, const Tensor& expected, double floor) {
  Tensor difference(DType::fp64, expected.shape());
  for (int64_t i = 0; i < expected.size(); ++i) difference.set(i, actual.get(i) - expected.get(i));
  const double error = rms(difference);
  const double gap = error == 0 ? 0 : error / std::max(rms(expected), floor);
  return std::isnan(gap) ? INFINITY : gap;
}

double half_the_digits(DType returned, std::optional<DType> computes_in) {
  for (const DType type : {returned, computes_in.value_or(returned)}) {
    if (!is_floating(type)) reject("the model's numbers are {}, not floating-point", name_of(type));
  }
  return std::sqrt(
      std::max(unit_roundoff(returned), unit_roundoff(computes_in.value_or(returned))));
}

}  // namespace assay::ncp
