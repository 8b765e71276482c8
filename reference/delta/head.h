// One sequence of one value head, cut out of the operation's tensors.
#pragma once

#include <algorithm>

#include "assay/core/parallel.h"
#include "assay/reference/arithmetic.h"
#include "assay/reference/delta/prefill_problem.h"

namespace assay::delta {

// A log gate at or below this resets the state.
inline constexpr double kResetGate = -128;

template <class Real>
struct Head {
  int64_t tokens() const { return q.rows(); }

  Matrix<Real> q;      // T × K
  Matrix<Real> k;      // T·n × K
  Matrix<Real> v;      // T·n × V
  Vector<Real> beta;   // T·n
  Vector<Real> g;      // T
  Matrix<Real> state;  // K × V
  int64_t updates = 1;
  Real scale = 1;
};

template <class Real>
struct HeadResult {
  Matrix<Real> o;      // T × V
  Matrix<Real> state;  // K × V
};

template <class Arithmetic, class Real = typename Arithmetic::Real>
void normalise_rows(Matrix<Real>& x, const Conventions& conventions, const Arithmetic& arithmetic) {
  const auto epsilon = static_cast<Real>(conventions.epsilon);
  for (int64_t i = 0; i < x.rows(); ++i) {
    const Real squares = x.row(i).squaredNorm();
    x.row(i) *=
        arithmetic.rsqrt(conventions.clamped_norm ? std::max<Real>(squares, epsilon * epsilon)
                                                  : Real(squares + epsilon));
  }
}

// `index` counts value heads, sequence by sequence. Finite log gates stop at `lowest_gate`.
template <class Arithmetic, class Real = typename Arithmetic::Real>
Head<Real> read_head(const PrefillProblem& p, int64_t index, const Arithmetic& arithmetic,
                     double lowest_gate = kResetGate) {
  const int64_t head = index % p.value_heads;
  const int64_t first = p.boundaries[index / p.value_heads];
  const int64_t tokens = p.length(index / p.value_heads);
  const auto rows_of = [&](const Tensor& tensor, int64_t per_token, int64_t column, int64_t width) {
    const int64_t stride = tensor.extent(1) * width;
    return read_matrix<Real>(tensor, first * per_token * stride + column * width,
                             tokens * per_token, stride, width);
  };
  Head<Real> result{.q = rows_of(p.q, 1, p.key_head(head), p.key_dim),
                    .k = rows_of(p.k, p.updates, p.key_head(head), p.key_dim),
                    .v = rows_of(p.v, p.updates, head, p.value_dim),
                    .beta = rows_of(p.beta, p.updates, head, 1),
                    .g = Vector<Real>(tokens),
                    .state = Matrix<Real>::Zero(p.key_dim, p.value_dim),
                    .updates = p.updates};
  result.scale = p.scale ? static_cast<Real>(*p.scale)
                         : ExactArithmetic<Real>{}.rsqrt(static_cast<Real>(p.key_dim));
  for (int64_t t = 0; t < tokens; ++t) {
    const double gate = p.log_gate(first + t, head);
    result.g(t) =
        static_cast<Real>(std::isinf(gate) && gate < 0 ? kResetGate : std::max(gate, lowest_gate));
  }
  if (p.initial_state) {
    const Shape& shape = p.initial_state->shape();
    result.state = read_matrix<Real>(*p.initial_state, index * shape[2] * shape[3], shape[2],
                                     shape[3], shape[3]);
    if (p.conventions.transposed_state) result.state.transposeInPlace();
  }
  arithmetic.carry(result.state);
  if (p.l2norm) {
    normalise_rows(result.q, p.conventions, arithmetic);
    normalise_rows(result.k, p.conventions, arithmetic);
  }
  return result;
}

// Gathers solve(index), a HeadResult, of every head into "o" and "final_state".
template <class Solve>
TensorMap solve_heads(const PrefillProblem& p, DType output_type, DType state_type, Solve solve) {
  Tensor o(output_type, p.output_shape());
  Tensor state(state_type, p.state_shape());
  parallel_for(p.sequences() * p.value_heads, [&](int64_t index) {
    auto result = solve(index);
    const int64_t first_row = p.boundaries[index / p.value_heads] * p.value_heads;
    write_matrix(result.o, o, (first_row + index % p.value_heads) * p.value_dim,
                 p.value_heads * p.value_dim);
    if (p.conventions.transposed_state) result.state.transposeInPlace();
    write_matrix(result.state, state, index * result.state.size(), result.state.cols());
  });
  return {{"o", o}, {"final_state", state}};
}

}  // namespace assay::delta
