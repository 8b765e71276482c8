// One sequence of one value head, cut out of the operation's tensors.
#pragma once

#include <algorithm>

#include "assay/core/parallel.h"
#include "assay/reference/delta/prefill_problem.h"
#include "assay/reference/matrix.h"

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
  // What q and k have been multiplied by. Empty without `l2norm`.
  Vector<Real> q_factors{};
  Vector<Real> k_factors{};
};

template <class Real>
struct HeadResult {
  Matrix<Real> o;      // T × V
  Matrix<Real> state;  // K × V
};

// What `l2norm` multiplies each row by.
template <class Real>
Vector<Real> norm_factors(const Matrix<Real>& x, const Conventions& conventions,
                          const Arithmetic<Real>& arithmetic) {
  const auto epsilon = static_cast<Real>(conventions.epsilon);
  Vector<Real> factors = row_dots(x, x, arithmetic);
  for (Real& squares : factors) {
    squares = arithmetic.rsqrt(conventions.clamped_norm ? std::max<Real>(squares, epsilon * epsilon)
                                                        : Real(squares + epsilon));
  }
  return factors;
}

template <class Real>
void apply_l2norm(Head<Real>& head, const Conventions& conventions,
                  const Arithmetic<Real>& arithmetic) {
  head.q_factors = norm_factors(head.q, conventions, arithmetic);
  head.k_factors = norm_factors(head.k, conventions, arithmetic);
  head.q = scale_rows(head.q_factors, head.q);
  head.k = scale_rows(head.k_factors, head.k);
}

// One head's K × V matrix, from a tensor of all the states.
template <class Real>
Matrix<Real> read_state(const Tensor& states, int64_t index, const Conventions& conventions) {
  const Shape& shape = states.shape();
  Matrix<Real> state =
      read_matrix<Real>(states, index * shape[2] * shape[3], shape[2], shape[3], shape[3]);
  if (conventions.transposed_state) state.transposeInPlace();
  return state;
}

template <class Real>
void write_state(Matrix<Real> state, Tensor& states, int64_t index,
                 const Conventions& conventions) {
  if (conventions.transposed_state) state.transposeInPlace();
  write_matrix(state, states, index * state.size(), state.cols());
}

// Where one head of one sequence lies in a tensor whose first two axes are rows and heads.
struct HeadRows {
  HeadRows(const PrefillProblem& p, const Tensor& tensor, int64_t sequence, int64_t head)
      : width(tensor.shape().size() == 3 ? tensor.extent(2) : 1), stride(tensor.extent(1) * width) {
    const int64_t per_token = tensor.extent(0) / std::max<int64_t>(p.tokens, 1);
    first = p.boundaries[sequence] * per_token * stride + head * width;
    rows = p.length(sequence) * per_token;
  }

  int64_t width;
  int64_t stride;
  int64_t first;
  int64_t rows;
};

template <class Real>
Matrix<Real> read_rows(const PrefillProblem& p, const Tensor& tensor, int64_t sequence,
                       int64_t head) {
  const HeadRows at(p, tensor, sequence, head);
  return read_matrix<Real>(tensor, at.first, at.rows, at.stride, at.width);
}

template <class Real>
void write_rows(const Matrix<Real>& rows, const PrefillProblem& p, Tensor& tensor, int64_t sequence,
                int64_t head) {
  const HeadRows at(p, tensor, sequence, head);
  write_matrix(rows, tensor, at.first, at.stride);
}

// `index` counts value heads, sequence by sequence. Finite log gates stop at `lowest_gate`.
template <class Real>
Head<Real> read_head(const PrefillProblem& p, int64_t index, const Arithmetic<Real>& arithmetic,
                     double lowest_gate = kResetGate) {
  const int64_t head = index % p.value_heads;
  const int64_t sequence = index / p.value_heads;
  const int64_t tokens = p.length(sequence);
  Head<Real> result{.q = read_rows<Real>(p, p.q, sequence, p.key_head(head)),
                    .k = read_rows<Real>(p, p.k, sequence, p.key_head(head)),
                    .v = read_rows<Real>(p, p.v, sequence, head),
                    .beta = read_rows<Real>(p, p.beta, sequence, head),
                    .g = Vector<Real>(tokens),
                    .state = Matrix<Real>::Zero(p.key_dim, p.value_dim),
                    .updates = p.updates};
  result.scale = p.scale ? static_cast<Real>(*p.scale) : inverse_root(static_cast<Real>(p.key_dim));
  for (int64_t t = 0; t < tokens; ++t) {
    const double gate = p.log_gate(p.boundaries[sequence] + t, head);
    result.g(t) =
        static_cast<Real>(std::isinf(gate) && gate < 0 ? kResetGate : std::max(gate, lowest_gate));
  }
  if (p.initial_state) result.state = read_state<Real>(*p.initial_state, index, p.conventions);
  arithmetic.store(result.state);
  if (p.l2norm) apply_l2norm(result, p.conventions, arithmetic);
  return result;
}

// Gathers solve(index), a HeadResult, of every head into "o" and "final_state".
template <class Solve>
TensorMap solve_heads(const PrefillProblem& p, DType output_type, DType state_type, Solve solve) {
  Tensor o(output_type, p.output_shape());
  Tensor state(state_type, p.state_shape());
  parallel_for(p.sequences() * p.value_heads, [&](int64_t index) {
    const auto result = solve(index);
    write_rows(result.o, p, o, index / p.value_heads, index % p.value_heads);
    write_state(result.state, state, index, p.conventions);
  });
  return {{"o", o}, {"final_state", state}};
}

}  // namespace assay::delta
