// The delta rule a chunk of updates at a time, in matrix products.
//
// The updates form one stream of rows. A token's gate acts before its first row, and its query
// reads after its last. With inclusive gate sums G, D_ij = exp(G_i − G_j) for i ≥ j, and entering
// state S:
//
//   T  = (I + strictly lower part of diag(β) (K Kᵀ ⊙ D))⁻¹
//   U  = T diag(β) (V − diag(e^G) K S)
//   O  = scale · (diag(e^G) Q S + (Q Kᵀ ⊙ D) U)
//   S' = e^{G_last} S + Kᵀ diag(e^{G_last − G}) U
#pragma once

#include "assay/reference/delta/prefill.h"
#include "assay/reference/delta/recurrent.h"

namespace assay::delta {

// Eigen compiles a product anew for each kind of operand. These two keep that to a minimum.
template <class Real>
Matrix<Real> product(const Matrix<Real>& a, const Matrix<Real>& b) {
  return a * b;
}

template <class Real>
Matrix<Real> scale_rows(const Vector<Real>& factors, const Matrix<Real>& x) {
  return factors.asDiagonal() * x;
}

// (I + A)⁻¹ for strictly lower A, by substitution. A power series would cancel on repeated keys.
template <class Real>
Matrix<Real> invert_by_rows(const Matrix<Real>& a) {
  Matrix<Real> t = Matrix<Real>::Identity(a.rows(), a.rows());
  for (int64_t i = 1; i < a.rows(); ++i) {
    for (int64_t j = 0; j < i; ++j) t.row(i).head(j + 1) -= a(i, j) * t.row(j).head(j + 1);
  }
  return t;
}

// The same by merging pairs of inverted diagonal blocks, as tensor cores do it.
template <class Arithmetic, class Real = typename Arithmetic::Real>
Matrix<Real> invert_by_blocks(const Matrix<Real>& a, const Arithmetic& arithmetic) {
  const auto times = [&](const Matrix<Real>& x, const Matrix<Real>& y) {
    return product(arithmetic.inverse_operand(x), arithmetic.inverse_operand(y));
  };
  Matrix<Real> t = Matrix<Real>::Identity(a.rows(), a.rows());
  for (int64_t size = 1; size < a.rows(); size *= 2) {
    for (int64_t top = 0, low = size; low < a.rows(); top += 2 * size, low += 2 * size) {
      const int64_t rest = std::min(size, a.rows() - low);
      t.block(low, top, rest, size) =
          -times(times(t.block(low, low, rest, rest), a.block(low, top, rest, size)),
                 t.block(top, top, size, size));
    }
  }
  return t;
}

// Rows [begin, end) of a head's stream.
template <class Arithmetic, class Real = typename Arithmetic::Real>
class Chunk {
 public:
  using Mat = Matrix<Real>;

  Chunk(const Head<Real>& head, int64_t begin, int64_t end, const Schedule& schedule,
        const Arithmetic& arithmetic)
      : head_(head),
        schedule_(schedule),
        arithmetic_(arithmetic),
        begin_(begin),
        rows_(end - begin),
        k_(head.k.middleRows(begin, rows_)),
        k_transposed_(operand(k_.transpose())),
        beta_(head.beta.segment(begin, rows_)),
        from_start_(rows_),
        decay_(Mat::Zero(rows_, rows_)) {
    Vector<Real> sums(rows_);
    Real sum = 0;
    for (int64_t i = 0; i < rows_; ++i) {
      if ((begin + i) % head.updates == 0) sum += head.g((begin + i) / head.updates);
      sums(i) = sum;
      from_start_(i) = arithmetic.exp(sum);
      for (int64_t j = 0; j <= i; ++j) decay_(i, j) = arithmetic.exp(sum - sums(j));
    }
  }

  // Writes the outputs of the tokens that end in this chunk, and moves the state past it.
  void advance(HeadResult<Real>& result) const {
    const Mat& state = arithmetic_.operand_view(result.state);
    const Mat u = corrections(state);
    read(state, u, result.o);
    const Vector<Real> to_end = decay_.row(rows_ - 1);
    const Mat keys =
        schedule_.other_operand ? operand(Mat(scale_rows(to_end, k_).transpose())) : k_transposed_;
    const Mat written = operand(schedule_.other_operand ? u : scale_rows(to_end, u));
    result.state *= from_start_(rows_ - 1);
    result.state.noalias() += keys * written;
    arithmetic_.carry(result.state);
  }

 private:
  Mat operand(Mat x) const { return arithmetic_.operand(std::move(x)); }

  Mat inverse() const {
    Mat a = schedule_.other_operand ? product(operand(scale_rows(beta_, k_)), k_transposed_)
                                    : scale_rows(beta_, product(operand(k_), k_transposed_));
    a.array() *= decay_.array();
    return schedule_.blockwise_inverse ? invert_by_blocks(a, arithmetic_) : invert_by_rows(a);
  }

  Mat corrections(const Mat& state) const {
    const Mat v = head_.v.middleRows(begin_, rows_);
    if (schedule_.form == Form::direct) {
      const Mat missing = v - scale_rows(from_start_, product(operand(k_), state));
      return product(operand(inverse() * beta_.asDiagonal()), operand(missing));
    }
    const Mat t = operand(inverse());
    const Mat w = product(t, operand(scale_rows<Real>(beta_.cwiseProduct(from_start_), k_)));
    return operand(product(t, operand(scale_rows(beta_, v)))) - product(operand(w), state);
  }

  void read(const Mat& state, const Mat& u, Mat& o) const {
    const int64_t first = begin_ / head_.updates;
    const int64_t tokens = (begin_ + rows_) / head_.updates - first;
    if (tokens == 0) return;
    Vector<Real> from_start(tokens);
    Mat decay(tokens, rows_);
    for (int64_t t = 0; t < tokens; ++t) {
      const int64_t last_row = (first + t + 1) * head_.updates - 1 - begin_;
      from_start(t) = from_start_(last_row);
      decay.row(t) = decay_.row(last_row);
    }
    const Real scale_before = schedule_.other_operand ? head_.scale : Real(1);
    const Real scale_after = schedule_.other_operand ? Real(1) : head_.scale;
    const Mat q = operand(scale_before * head_.q.middleRows(first, tokens));
    const Mat recalled = schedule_.other_operand
                             ? product(operand(scale_rows(from_start, q)), state)
                             : scale_rows(from_start, product(q, state));
    const Mat scores = operand(product(q, k_transposed_).cwiseProduct(decay));
    o.middleRows(first, tokens) = scale_after * (recalled + product(scores, operand(u)));
  }

  const Head<Real>& head_;
  const Schedule& schedule_;
  const Arithmetic& arithmetic_;
  int64_t begin_;
  int64_t rows_;
  Mat k_;
  Mat k_transposed_;
  Vector<Real> beta_;
  Vector<Real> from_start_;  // e^G
  Mat decay_;                // D
};

template <class Arithmetic, class Real = typename Arithmetic::Real>
HeadResult<Real> solve(const Head<Real>& head, const Schedule& schedule,
                       const Arithmetic& arithmetic) {
  if (schedule.form == Form::recurrent) return recurrent(head, arithmetic);
  HeadResult<Real> result{Matrix<Real>(head.tokens(), head.v.cols()), head.state};
  const int64_t rows = head.k.rows();
  const int64_t remainder = rows % schedule.chunk_rows;
  int64_t end = schedule.align_to_end && remainder > 0 ? remainder : schedule.chunk_rows;
  for (int64_t begin = 0; begin < rows; begin = end, end += schedule.chunk_rows) {
    Chunk<Arithmetic>(head, begin, std::min(end, rows), schedule, arithmetic).advance(result);
  }
  return result;
}

template <class Real>
TensorMap solve_exactly(const PrefillProblem& problem, const Schedule& schedule) {
  const ExactArithmetic<Real> exact;
  return solve_heads(problem, DType::fp64, DType::fp64, [&](int64_t index) {
    return solve(read_head(problem, index, exact), schedule, exact);
  });
}

}  // namespace assay::delta
