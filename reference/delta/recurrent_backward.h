// The gradients of the delta rule as it is defined: token by token, from the last.
//
// For one update from state S, with e = v − Sᵀk, and x = dSᵀk from the gradient dS after it:
//
//   d_v = β x      d_β = x·e      d_k = β (dS e − S x)      dS ← dS − β k xᵀ
#pragma once

#include <type_traits>

#include "assay/reference/delta/head_gradients.h"
#include "assay/reference/delta/recurrent.h"
#include "assay/reference/delta/typical_errors.h"

namespace assay::delta {

// The state before each of a token's updates, and last the state that its query reads.
template <class Arithmetic, class Real = typename Arithmetic::Real>
std::vector<Matrix<Real>> states_of_token(const Head<Real>& head, int64_t token,
                                          const Matrix<Real>& before,
                                          const Arithmetic& arithmetic) {
  std::vector<Matrix<Real>> states{before};
  states.back() *= arithmetic.decay(head.g(token));
  for (int64_t row = token * head.updates; row < (token + 1) * head.updates; ++row) {
    states.push_back(states.back());
    update<Real>(states.back(), head.k.row(row), head.v.row(row), head.beta(row));
  }
  return states;
}

template <class Arithmetic, class Errors, class Real = typename Arithmetic::Real>
void differentiate_token(const Head<Real>& head, int64_t token,
                         const std::vector<Matrix<Real>>& states, const Vector<Real>& d_o,
                         const Arithmetic& arithmetic, HeadGradients<Real>& d, Errors& errors) {
  constexpr bool kIsModel = std::is_same_v<Errors, TypicalErrors>;
  const Vector<Real> d_recalled = head.scale * d_o;
  const Vector<Real> query = head.q.row(token);
  d.q.row(token) = Vector<Real>(states.back() * d_recalled);
  if constexpr (kIsModel) errors.add_to_gate(query, states.back(), d_recalled);
  d.state.noalias() += query * d_recalled.transpose();
  for (int64_t j = head.updates - 1; j >= 0; --j) {
    const int64_t row = token * head.updates + j;
    const Vector<Real> key = head.k.row(row);
    const Vector<Real> missing = Vector<Real>(head.v.row(row)) - states[j].transpose() * key;
    const Vector<Real> x = d.state.transpose() * key;
    const Vector<Real> d_value = head.beta(row) * x;
    d.v.row(row) = d_value;
    d.beta(row) = x.dot(missing);
    if constexpr (kIsModel) {
      d.beta(row) += errors.of_beta(key, states[j], d.state, x, missing);
      errors.add_to_gate(head.beta(row) * key, d.state, head.v.row(row));
    }
    d.k.row(row) = Vector<Real>(head.beta(row) * (d.state * missing - states[j] * x));
    d.state.noalias() -= key * d_value.transpose();
  }
  d.g(token) = states.front().cwiseProduct(d.state).sum();
  if constexpr (kIsModel) d.g(token) += errors.of_gate();
  d.state *= arithmetic.decay(head.g(token));
  arithmetic.carry(d.state);
}

template <class Arithmetic, class Real = typename Arithmetic::Real>
HeadGradients<Real> recurrent_backward(const Head<Real>& head, const HeadResult<Real>& upstream,
                                       const Arithmetic& arithmetic) {
  // A state for every token could fill the memory, so each stretch is run a second time.
  constexpr int64_t kStretch = 32;
  std::vector<Matrix<Real>> starts;
  Matrix<Real> state = head.state;
  for (int64_t t = 0; t < head.tokens(); ++t) {
    if (t % kStretch == 0) starts.push_back(state);
    state = states_of_token(head, t, state, arithmetic).back();
  }
  HeadGradients<Real> d(head, upstream);
  auto errors = typical_errors(arithmetic, state, d.state);
  for (; !starts.empty(); starts.pop_back()) {
    const int64_t first = (std::ssize(starts) - 1) * kStretch;
    std::vector<std::vector<Matrix<Real>>> tokens;
    for (int64_t t = first; t < std::min(first + kStretch, head.tokens()); ++t) {
      tokens.push_back(
          states_of_token(head, t, t == first ? starts.back() : tokens.back().back(), arithmetic));
    }
    for (int64_t t = first + std::ssize(tokens) - 1; t >= first; --t) {
      differentiate_token(head, t, tokens[t - first], Vector<Real>(upstream.o.row(t)), arithmetic,
                          d, errors);
    }
  }
  return d;
}

}  // namespace assay::delta
