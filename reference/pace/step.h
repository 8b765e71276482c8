// The packed schedule on one head, over any scalar type. The state is S₀ with some updates pending:
//
//   S = e^G S₀ + Σ_i e^{G − G_i} k_i u_iᵀ
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace assay::pace {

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

// Mᵀx
template <class Math, class Real = typename Math::Real>
Vector<Real> product(const Vector<Real>& matrix, const Vector<Real>& x, const Math& math) {
  const size_t columns = matrix.size() / x.size();
  const size_t first = math.first_term(x.size());
  Vector<Real> sum(columns);
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t row = (first + i) % x.size();
    add_scaled(sum.data(), x[row], &matrix[row * columns], columns);
  }
  return sum;
}

// An honest model has the same members, and errs in them.
template <class Scalar>
struct ExactMath {
  using Real = Scalar;

  // e^{later − earlier}
  Real decay(const Real& later, const Real& earlier = 0) const {
    using std::exp;
    return exp(later - earlier);
  }
  Real rsqrt(const Real& x) const {
    using std::sqrt;
    return 1 / Real(sqrt(x));
  }
  Vector<Real> operand(Vector<Real> x) const { return x; }
  // Where a sum of so many terms starts.
  size_t first_term(size_t /*terms*/) const { return 0; }
  // Whether the updates are written into a copy of the state before that is read.
  bool folds_first() const { return false; }
  Vector<Real> state_product(const Vector<Real>& state, const Vector<Real>& x) const {
    return product(state, x, *this);
  }
};

template <class Math, class Real = typename Math::Real>
Real dot(const Vector<Real>& a, const Vector<Real>& b, const Math& math) {
  Real sum = 0;
  const size_t first = math.first_term(a.size());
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
template <class Math, class Real = typename Math::Real>
Vector<Real> folded(const Buffered<Real>& head, const Math& math) {
  Vector<Real> state = times(head.state, math.decay(head.gate()));
  for (const auto& [key, value, gate] : head.updates) {
    const Vector<Real> down = math.operand(key);
    const Vector<Real> across = math.operand(times(value, math.decay(head.gate(), gate)));
    for (size_t row = 0; row < down.size(); ++row)
      add_scaled(&state[row * across.size()], down[row], across.data(), across.size());
  }
  return state;
}

// Sᵀx
template <class Math, class Real = typename Math::Real>
Vector<Real> recall(const Buffered<Real>& head, const Vector<Real>& unrounded, const Math& math) {
  const Vector<Real> x = math.operand(unrounded);
  if (math.folds_first()) return math.state_product(folded(head, math), x);
  Vector<Real> sum = times(math.state_product(head.state, x), math.decay(head.gate()));
  for (const auto& [key, value, gate] : head.updates) {
    const Real weight = math.decay(head.gate(), gate) * dot(math.operand(key), x, math);
    add_scaled(sum.data(), weight, math.operand(value).data(), sum.size());
  }
  return sum;
}

// Returns the output. `keeper` rounds what is stored: its key, value and state take the exact
// thing, and return what remains of it.
template <class Math, class Keeper, class Real = typename Math::Real>
Vector<Real> step(Buffered<Real>& head, const Token<Real>& token, int64_t period, const Math& math,
                  Keeper& keeper) {
  const size_t columns = token.v.size();
  const Real a = math.decay(token.g);
  Vector<Real> u = token.v;
  add_scaled(u.data(), Real(-a), recall(head, token.k, math).data(), columns);
  u = times(u, token.beta);

  Vector<Real> o = times(recall(head, token.q, math), a);
  add_scaled(o.data(), dot(math.operand(token.k), math.operand(token.q), math),
             math.operand(u).data(), columns);

  head.updates.push_back({keeper.key(token.k), keeper.value(u), head.gate() + token.g});
  if (std::ssize(head.updates) == period) head = {keeper.state(folded(head, math)), {}};
  return times(o, token.scale);
}

}  // namespace assay::pace
