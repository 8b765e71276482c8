// The gates, from what a layer's projections give.
#pragma once

#include <cmath>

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

}  // namespace assay::delta
