// The gates, from what a layer's projections give.
#pragma once

#include <cmath>

#include "assay/reference/precision.h"

namespace assay::delta {

template <class Real>
Real sigmoid(const Real& x) {
  using std::exp;
  return 1 / (1 + Real(exp(-x)));
}

template <class Real>
Real softplus(const Real& x) {
  using std::exp;
  using std::log1p;
  return x > 0 ? Real(x + Real(log1p(Real(exp(-x))))) : Real(log1p(Real(exp(x))));
}

// g = −exp(A_log) · softplus(a + dt_bias)
template <class Real>
Real raw_log_gate(const Real& a, const Real& a_log, const Real& dt_bias) {
  using std::exp;
  return -Real(exp(a_log)) * softplus<Real>(a + dt_bias);
}

// The same in an honest model. Kernels write log(1 + eˣ), which loses a small eˣ, and pass a large
// x through.
inline double modelled_log_gate(const Rounding& rounding, double a, double a_log, double dt_bias) {
  const float x = static_cast<float>(a) + static_cast<float>(dt_bias);
  const float positive = x > 20 ? x : rounding.log(1 + rounding.exp(x));
  return -rounding.exp(static_cast<float>(a_log)) * positive;
}

}  // namespace assay::delta
