// The gradients of the delta rule as it is defined: token by token, from the last.
//
// For one update from state S, with e = v − Sᵀk, and x = dSᵀk from the gradient dS after it:
//
//   d_v = β x      d_β = x·e      d_k = β (dS e − S x)      dS ← dS − β k xᵀ
#pragma once

#include <cmath>

#include "assay/reference/delta/head_gradients.h"
#include "assay/reference/delta/recurrent.h"

namespace assay::delta {

// The state before each of a token's updates, and last the state that its query reads.
template <class Real>
std::vector<Matrix<Real>> states_of_token(const Head<Real>& head, int64_t token,
                                          const Matrix<Real>& before,
                                          const Arithmetic<Real>& arithmetic) {
  std::vector<Matrix<Real>> states{before};
  states.back() *= arithmetic.decay(head.g(token));
  for (int64_t row = token * head.updates; row < (token + 1) * head.updates; ++row) {
    states.push_back(states.back());
    update<Real>(states.back(), head.k.row(row), head.v.row(row), head.beta(row));
  }
  return states;
}

// A row of d_β or d_g is one number, so a model gives them the typical errors of their sums.
// `gate_error` is that of d_g as a running sum, which gains qᵀ S d_o and loses β kᵀ dS v.
template <class Real>
void differentiate_token(const Head<Real>& head, int64_t token,
                         const std::vector<Matrix<Real>>& states, const Vector<Real>& d_o,
                         const Arithmetic<Real>& arithmetic, HeadGradients<Real>& d,
                         double& gate_error) {
  const auto error_of = [&](const Vector<Real>& left, const Matrix<Real>& middle,
                            const Vector<Real>& right) {
    return bilinear_error(left, middle, right, arithmetic);
  };
  const auto add_to_gate = [&](double error) {
    gate_error = std::copysign(std::hypot(gate_error, error), error);
  };
  const Vector<Real> d_recalled = head.scale * d_o;
  const Vector<Real> query = head.q.row(token);
  d.q.row(token) = Vector<Real>(states.back() * d_recalled);
  add_to_gate(error_of(query, states.back(), d_recalled));
  d.state.noalias() += query * d_recalled.transpose();
  for (int64_t j = head.updates - 1; j >= 0; --j) {
    const int64_t row = token * head.updates + j;
    const Vector<Real> key = head.k.row(row);
    const Vector<Real> missing = Vector<Real>(head.v.row(row)) - states[j].transpose() * key;
    const Vector<Real> x = d.state.transpose() * key;
    const Vector<Real> d_value = head.beta(row) * x;
    d.v.row(row) = d_value;
    d.beta(row) =
        x.dot(missing) + Real(error_of(key, d.state, missing) + error_of(key, states[j], x));
    add_to_gate(error_of(head.beta(row) * key, d.state, head.v.row(row)));
    d.k.row(row) = Vector<Real>(head.beta(row) * (d.state * missing - states[j] * x));
    d.state.noalias() -= key * d_value.transpose();
  }
  d.g(token) = states.front().cwiseProduct(d.state).sum() + Real(gate_error);
  d.state *= arithmetic.decay(head.g(token));
  arithmetic.store(d.state);
}

template <class Real>
HeadGradients<Real> recurrent_backward(const Head<Real>& head, const HeadResult<Real>& upstream,
                                       const Arithmetic<Real>& arithmetic) {
  // A state for every token could fill the memory, so each stretch is run a second time.
  constexpr int64_t kStretch = 32;
  std::vector<Matrix<Real>> starts;
  Matrix<Real> state = head.state;
  for (int64_t t = 0; t < head.tokens(); ++t) {
    if (t % kStretch == 0) starts.push_back(state);
    state = states_of_token(head, t, state, arithmetic).back();
  }
  HeadGradients<Real> d(head, upstream);
  double gate_error = inner_product_error(state, d.state, arithmetic);
  for (; !starts.empty(); starts.pop_back()) {
    const int64_t first = (std::ssize(starts) - 1) * kStretch;
    std::vector<std::vector<Matrix<Real>>> tokens;
    for (int64_t t = first; t < std::min(first + kStretch, head.tokens()); ++t) {
      tokens.push_back(
          states_of_token(head, t, t == first ? starts.back() : tokens.back().back(), arithmetic));
    }
    for (int64_t t = first + std::ssize(tokens) - 1; t >= first; --t) {
      differentiate_token(head, t, tokens[t - first], Vector<Real>(upstream.o.row(t)), arithmetic,
                          d, gate_error);
    }
  }
  return d;
}

}  // namespace assay::delta
