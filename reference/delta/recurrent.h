// The delta rule as it is defined: token by token.
#pragma once

#include "assay/reference/delta/head.h"

namespace assay::delta {

// One step of the delta rule: moves what `key` recalls toward `value`.
template <class Real>
void update(Matrix<Real>& state, const Vector<Real>& key, const Vector<Real>& value,
            const Real& beta) {
  const Vector<Real> correction = beta * (value - state.transpose() * key);
  state.noalias() += key * correction.transpose();
}

template <class Real>
HeadResult<Real> recurrent(const Head<Real>& head, const Arithmetic<Real>& arithmetic) {
  Matrix<Real> state = head.state;
  Matrix<Real> o(head.tokens(), state.cols());
  for (int64_t t = 0; t < head.tokens(); ++t) {
    state *= arithmetic.decay(head.g(t));
    for (int64_t row = t * head.updates; row < (t + 1) * head.updates; ++row) {
      update<Real>(state, head.k.row(row), head.v.row(row), head.beta(row));
    }
    const Vector<Real> query = head.q.row(t);
    const Vector<Real> recalled = state.transpose() * query;
    o.row(t) = head.scale * recalled;
    arithmetic.store(state);
  }
  return {o, state};
}

}  // namespace assay::delta
