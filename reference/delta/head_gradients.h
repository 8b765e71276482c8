// One head's gradients, and their way into the operation's tensors.
#pragma once

#include "assay/reference/delta/backward_problem.h"
#include "assay/reference/delta/head.h"

namespace assay::delta {

// Each has the shape of the Head's member of its name.
template <class Real>
struct HeadGradients {
  // Zeros, but for the state's, which starts as that of the final state.
  HeadGradients(const Head<Real>& head, const HeadResult<Real>& upstream)
      : q(Matrix<Real>::Zero(head.q.rows(), head.q.cols())),
        k(Matrix<Real>::Zero(head.k.rows(), head.k.cols())),
        v(Matrix<Real>::Zero(head.v.rows(), head.v.cols())),
        beta(Vector<Real>::Zero(head.beta.size())),
        g(Vector<Real>::Zero(head.g.size())),
        state(upstream.state) {}

  Matrix<Real> q, k, v;
  Vector<Real> beta, g;
  Matrix<Real> state;
};

template <class Real>
HeadResult<Real> read_upstream(const BackwardProblem& problem, int64_t index) {
  const PrefillProblem& p = problem.forward;
  HeadResult<Real> upstream{
      read_rows<Real>(p, problem.d_o, index / p.value_heads, index % p.value_heads),
      Matrix<Real>::Zero(p.key_dim, p.value_dim)};
  if (problem.d_final_state) {
    upstream.state = read_state<Real>(*problem.d_final_state, index, p.conventions);
  }
  return upstream;
}

// From the gradient of the normalised rows x̂ = f x to that of x: f (d − x̂ (x̂·d)).
template <class Real>
Matrix<Real> through_norm(const Matrix<Real>& gradient, const Matrix<Real>& normalised,
                          const Vector<Real>& factors, const Conventions& conventions) {
  Vector<Real> along = row_dots(normalised, gradient);
  for (int64_t i = 0; conventions.clamped_norm && i < along.size(); ++i) {
    // A clamped factor is 1/ε whatever x is. The margin is for a model's approximate rsqrt.
    if (static_cast<double>(factors(i)) * conventions.epsilon > 1 - 1e-6) along(i) = 0;
  }
  return scale_rows<Real>(factors, gradient - scale_rows(along, normalised));
}

// Makes d.q and d.k those of the rows as they came.
template <class Real>
void undo_l2norm(const Head<Real>& head, const Conventions& conventions, HeadGradients<Real>& d) {
  d.q = through_norm(d.q, head.q, head.q_factors, conventions);
  d.k = through_norm(d.k, head.k, head.k_factors, conventions);
}

// Gathers differentiate(index), a HeadGradients, of every head. A key head gets the sum over its
// value heads. Without `wide`, each gradient has its input's type.
template <class Differentiate>
TensorMap differentiate_heads(const BackwardProblem& problem, bool wide,
                              Differentiate differentiate) {
  using Mat = decltype(differentiate(0).q);
  const PrefillProblem& p = problem.forward;
  TensorMap result = problem.differentiated();
  for (auto& [name, tensor] : result) {
    tensor = Tensor(wide ? DType::fp64 : tensor.dtype(), tensor.shape());
  }
  parallel_for(p.sequences() * p.key_heads, [&](int64_t item) {
    const int64_t sequence = item / p.key_heads;
    const int64_t key_head = item % p.key_heads;
    Mat d_q = Mat::Zero(p.length(sequence), p.key_dim);
    Mat d_k = Mat::Zero(p.length(sequence) * p.updates, p.key_dim);
    for (int64_t head = 0; head < p.value_heads; ++head) {
      if (p.key_head(head) != key_head) continue;
      const int64_t index = sequence * p.value_heads + head;
      const auto d = differentiate(index);
      d_q += d.q;
      d_k += d.k;
      write_rows(d.v, p, result.at("d_v"), sequence, head);
      write_rows(Mat(d.beta), p, result.at("d_beta"), sequence, head);
      if (p.g) write_rows(Mat(d.g), p, result.at("d_g"), sequence, head);
      if (p.initial_state) write_state(d.state, result.at("d_initial_state"), index, p.conventions);
    }
    write_rows(d_q, p, result.at("d_q"), sequence, key_head);
    write_rows(d_k, p, result.at("d_k"), sequence, key_head);
  });
  return result;
}

// `differentiate` takes a head, the gradients of its results, and the arithmetic.
template <class Real, class Differentiate>
TensorMap differentiate_exactly(const BackwardProblem& problem, Differentiate differentiate) {
  const Arithmetic<Real> exact;
  return differentiate_heads(problem, true, [&](int64_t index) {
    const Head<Real> head = read_head(problem.forward, index, exact);
    HeadGradients<Real> d = differentiate(head, read_upstream<Real>(problem, index), exact);
    if (problem.forward.l2norm) undo_l2norm(head, problem.forward.conventions, d);
    return d;
  });
}

}  // namespace assay::delta
