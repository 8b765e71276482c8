// The packed schedule on one head, over any scalar type. The state is S₀ with some updates pending:
//
//   S = e^G S₀ + Σ_i e^{G − G_i} k_i u_iᵀ
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "assay/reference/arithmetic.h"

namespace assay::pace {

inline constexpr int kModels = 16;

template <class Real>
using Vector = std::vector<Real>;

template <class Real>
struct Update {
  Vector<Real> key;
  Vector<Real> value;
  Real gate;
};

template <class Real>
struct Buffered {
  Real gate() const { return updates.empty() ? Real(0) : updates.back().gate; }

  Vector<Real> state;  // K × V, row-major.
  std::vector<Update<Real>> updates;
};

template <class Real>
struct Token {
  Vector<Real> q, k, v;  // Normalised, if they are to be.
  Real beta, g, scale;
};

template <class Real>
void add_scaled(Real* to, const Real& factor, const Real* x, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i] += factor * x[i];
}

// One of the equivalent ways to do a step, and the arithmetic that it is done in.
template <class Real>
struct Form {
  // Where a sum of so many terms starts.
  size_t first_term(size_t terms) const { return terms * number / kModels; }
  // Whether the updates are written into a copy of the state before that is read.
  bool folds_first() const { return number >= kModels * 5 / 8; }
  Vector<Real> operand(Vector<Real> x) const { return arithmetic.operand(std::move(x)); }
  // e^{later − earlier}
  Real decay(const Real& later, const Real& earlier) const {
    return later == earlier ? Real(1) : arithmetic.decay(arithmetic.difference(later, earlier));
  }

  Arithmetic<Real> arithmetic;
  int number = 0;
  // K × V. A kernel may multiply by the codes as they are stored, and take the zero points off
  // afterwards: Σ c·x − z·Σ x. Empty: it does not.
  Vector<Real> offsets{};
};

// Mᵀx
template <class Real>
Vector<Real> product(const Vector<Real>& matrix, const Vector<Real>& x, const Form<Real>& form) {
  const size_t columns = matrix.size() / x.size();
  const size_t first = form.first_term(x.size());
  Vector<Real> sum(columns);
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t row = (first + i) % x.size();
    add_scaled(sum.data(), x[row], &matrix[row * columns], columns);
  }
  return sum;
}

template <class Real>
Vector<Real> state_product(const Vector<Real>& state, const Vector<Real>& x,
                           const Form<Real>& form) {
  if (!Arithmetic<Real>::kIsModel) return product(state, x, form);
  Vector<Real> matrix = form.operand(state);
  if (form.offsets.empty()) return product(matrix, x, form);
  add_scaled(matrix.data(), Real(1), form.offsets.data(), matrix.size());
  Vector<Real> sum = product(matrix, x, form);
  add_scaled(sum.data(), Real(-1), product(form.offsets, x, form).data(), sum.size());
  return sum;
}

template <class Real>
Real dot(const Vector<Real>& a, const Vector<Real>& b, const Form<Real>& form) {
  Real sum = 0;
  const size_t first = form.first_term(a.size());
  for (size_t i = 0; i < a.size(); ++i)
    sum += a[(first + i) % a.size()] * b[(first + i) % a.size()];
  return sum;
}

template <class Real>
Vector<Real> times(Vector<Real> x, const Real& factor) {
  for (Real& entry : x) entry *= factor;
  return x;
}

// S itself.
template <class Real>
Vector<Real> folded(const Buffered<Real>& head, const Form<Real>& form) {
  Vector<Real> state = times(head.state, form.arithmetic.decay(head.gate()));
  for (const auto& [key, value, gate] : head.updates) {
    const Vector<Real> down = form.operand(key);
    const Vector<Real> across = form.operand(times(value, form.decay(head.gate(), gate)));
    for (size_t row = 0; row < down.size(); ++row)
      add_scaled(&state[row * across.size()], down[row], across.data(), across.size());
  }
  return state;
}

// Sᵀx
template <class Real>
Vector<Real> recall(const Buffered<Real>& head, const Vector<Real>& unrounded,
                    const Form<Real>& form) {
  const Vector<Real> x = form.operand(unrounded);
  if (form.folds_first()) return state_product(folded(head, form), x, form);
  Vector<Real> sum = times(state_product(head.state, x, form), form.arithmetic.decay(head.gate()));
  for (const auto& [key, value, gate] : head.updates) {
    const Real weight = form.decay(head.gate(), gate) * dot(form.operand(key), x, form);
    add_scaled(sum.data(), weight, form.operand(value).data(), sum.size());
  }
  return sum;
}

// Returns the output. `keeper` rounds what is stored: its key, value and state take the exact
// thing, and return what remains of it.
template <class Real, class Keeper>
Vector<Real> step(Buffered<Real>& head, const Token<Real>& token, int64_t period,
                  const Form<Real>& form, Keeper& keeper) {
  const size_t columns = token.v.size();
  const Real a = form.arithmetic.decay(token.g);
  Vector<Real> u = token.v;
  add_scaled(u.data(), Real(-a), recall(head, token.k, form).data(), columns);
  u = times(u, token.beta);

  Vector<Real> o = times(recall(head, token.q, form), a);
  add_scaled(o.data(), dot(form.operand(token.k), form.operand(token.q), form),
             form.operand(u).data(), columns);

  head.updates.push_back({keeper.key(token.k), keeper.value(u), head.gate() + token.g});
  if (std::ssize(head.updates) == period) head = {keeper.state(folded(head, form)), {}};
  return times(o, token.scale);
}

}  // namespace assay::pace
