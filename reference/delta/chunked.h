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
template <class Real>
Matrix<Real> invert_by_blocks(const Matrix<Real>& a, const Arithmetic<Real>& arithmetic) {
  const auto times = [&](const Matrix<Real>& x, const Matrix<Real>& y) {
    return product(arithmetic.template inverse_operand<Matrix<Real>>(x),
                   arithmetic.template inverse_operand<Matrix<Real>>(y));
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

// Rows [begin, end) of a head's stream, and what follows from them without the state.
template <class Real>
struct Chunk {
  using Mat = Matrix<Real>;

  Chunk(const Head<Real>& of_head, RowRange range, const Schedule& by_schedule,
        const Arithmetic<Real>& in_arithmetic)
      : head(of_head),
        schedule(by_schedule),
        arithmetic(in_arithmetic),
        begin(range.begin),
        rows(range.end - begin),
        first_token(begin / head.updates),
        tokens(range.end / head.updates - first_token),
        k(head.k.middleRows(begin, rows)),
        k_transposed(operand(k.transpose())),
        beta(head.beta.segment(begin, rows)),
        from_start(rows),
        decay(Mat::Identity(rows, rows)),
        token_from_start(tokens),
        token_decay(tokens, rows) {
    Vector<Real> sums(rows);
    Real sum = 0;
    for (int64_t i = 0; i < rows; ++i) {
      if ((begin + i) % head.updates == 0) sum += head.g((begin + i) / head.updates);
      sums(i) = sum;
      from_start(i) = arithmetic.decay(sum);
      for (int64_t j = 0; j < i; ++j) {
        decay(i, j) = arithmetic.decay(arithmetic.difference(sum, sums(j)));
      }
    }
    // A kernel whose last chunk is short may read the last sum from past its end.
    to_end = decay.row(rows - 1);
    to_end(rows - 1) = arithmetic.decay(arithmetic.difference(sum, sum));
    for (int64_t t = 0; t < tokens; ++t) {
      token_from_start(t) = from_start(last_row_of(t));
      token_decay.row(t) = decay.row(last_row_of(t));
    }
  }

  Mat operand(Mat x) const { return arithmetic.operand(std::move(x)); }
  Mat plus(const Mat& a, const Mat& b) const { return sum(a, b, arithmetic); }
  Mat times(const Mat& a, const Mat& b) const { return product(a, b, arithmetic); }
  int64_t last_row_of(int64_t token) const {
    return (first_token + token + 1) * head.updates - 1 - begin;
  }
  Mat q() const { return head.q.middleRows(first_token, tokens); }
  Mat v() const { return head.v.middleRows(begin, rows); }

  // T
  Mat inverse() const {
    Mat a = schedule.other_operand ? times(operand(scale_rows(beta, k)), k_transposed)
                                   : scale_rows(beta, times(operand(k), k_transposed));
    a.array() *= decay.array();
    return schedule.blockwise_inverse ? invert_by_blocks(a, arithmetic) : invert_by_rows(a);
  }

  // diag(β e^G) K
  Mat erasing_keys() const { return operand(scale_rows<Real>(beta.cwiseProduct(from_start), k)); }

  // U. The state is an operand already.
  Mat corrections(const Mat& t, const Mat& state) const {
    if (schedule.form == Form::direct) {
      const Mat missing = plus(v(), -scale_rows(from_start, times(operand(k), state)));
      return times(operand(t * beta.asDiagonal()), operand(missing));
    }
    const Mat w = times(operand(t), erasing_keys());
    return plus(operand(times(operand(t), operand(scale_rows(beta, v())))),
                -times(operand(w), state));
  }

  // Of the tokens that end in this chunk.
  Mat outputs(const Mat& state, const Mat& u) const {
    const Real scale_before = schedule.other_operand ? head.scale : Real(1);
    const Real scale_after = schedule.other_operand ? Real(1) : head.scale;
    const Mat queries = operand(scale_before * q());
    const Mat recalled = schedule.other_operand
                             ? times(operand(scale_rows(token_from_start, queries)), state)
                             : scale_rows(token_from_start, times(queries, state));
    const Mat scores = operand(times(queries, k_transposed).cwiseProduct(token_decay));
    return scale_after * plus(recalled, times(scores, operand(u)));
  }

  // Moves the state past the chunk.
  void write(const Mat& u, Mat& state) const {
    const Mat keys =
        schedule.other_operand ? operand(Mat(scale_rows(to_end, k).transpose())) : k_transposed;
    const Mat written = operand(schedule.other_operand ? u : scale_rows(to_end, u));
    state *= from_start(rows - 1);
    add_product(keys, written, state, arithmetic);
    arithmetic.store(state);
  }

  const Head<Real>& head;
  const Schedule& schedule;
  const Arithmetic<Real>& arithmetic;
  int64_t begin;
  int64_t rows;
  int64_t first_token;
  int64_t tokens;  // That end here.
  Mat k;
  Mat k_transposed;
  Vector<Real> beta;
  Vector<Real> from_start;  // e^G
  Mat decay;                // D
  // The same two, at each token's last row.
  Vector<Real> token_from_start;
  Mat token_decay;
  Vector<Real> to_end{};  // e^{G_last − G}
};

template <class Real>
HeadResult<Real> solve(const Head<Real>& head, const Schedule& schedule,
                       const Arithmetic<Real>& arithmetic) {
  if (schedule.form == Form::recurrent) return recurrent(head, arithmetic);
  HeadResult<Real> result{Matrix<Real>(head.tokens(), head.v.cols()), head.state};
  for (const RowRange range : schedule.chunks_of(head.k.rows())) {
    const Chunk<Real> chunk(head, range, schedule, arithmetic);
    const Matrix<Real>& state = arithmetic.operand_view(result.state);
    const Matrix<Real> u = chunk.corrections(chunk.inverse(), state);
    result.o.middleRows(chunk.first_token, chunk.tokens) = chunk.outputs(state, u);
    chunk.write(u, result.state);
  }
  return result;
}

template <class Real>
TensorMap solve_exactly(const PrefillProblem& problem, const Schedule& schedule) {
  const Arithmetic<Real> exact;
  return solve_heads(problem, DType::fp64, DType::fp64, [&](int64_t index) {
    return solve(read_head(problem, index, exact), schedule, exact);
  });
}

}  // namespace assay::delta
