// Softmax attention, one query and head at a time. A key that is not visible is never read.
#pragma once

#include <algorithm>

#include "assay/reference/autodiff/row_functions.h"

namespace assay::autodiff {

template <class Real>
class Attention {
 public:
  using Matrix = Array<Real>;

  struct Gradients {
    Matrix queries;
    Matrix keys;
    Matrix values;
  };

  Attention(const Arithmetic<Real>& math, const Matrix& queries, const Matrix& keys,
            const Matrix& values, int64_t heads, Ranges visible)
      : math_(math),
        keys_(math.operand(keys)),
        values_(math.operand(values)),
        width_(queries.columns / heads),
        scale_(math.rsqrt(Real(width_))),
        visible_(std::move(visible)),
        queries_(math.operand(queries)),
        scoring_(math.is_mirrored() ? math.operand(scaled(queries)) : queries_) {}

  Matrix forward() const {
    Matrix out(queries_.rows, queries_.columns);
    for_each_query([&](int64_t row, int64_t channel, const Matrix& scores) {
      blend(math_.operand(softmax_rows(math_, scores)), values_, row, channel, out);
    });
    return out;
  }

  Gradients backward(const Matrix& output, const Matrix& upstream) const {
    const Matrix d_out = math_.operand(upstream);
    // A fused kernel has only the stored output from which to find Σ weight·d_weight.
    const Matrix out = math_.operand(output);
    Gradients d{{queries_.rows, queries_.columns},
                {keys_.rows, keys_.columns},
                {values_.rows, values_.columns}};
    for_each_query([&](int64_t row, int64_t channel, const Matrix& scores) {
      const Matrix weights = recomputed_weights(scores);
      // It is about to cancel against an equal sum, which a kernel finds in another way.
      const Real mean = math_.difference(dot(d_out, row, out, row, channel), Real(0));
      const Matrix d_scores =
          math_.operand(tabulate<Real>(1, weights.columns, [&](int64_t, int64_t j) {
            const Real d_weight = dot(d_out, row, values_, visible_[row].begin + j, channel);
            return weights[j] * (d_weight - mean) * scale_;
          }));
      blend(d_scores, keys_, row, channel, d.queries);
      spread(d_scores, queries_, row, channel, d.keys);
      spread(math_.operand(weights), d_out, row, channel, d.values);
    });
    return d;
  }

 private:
  Matrix scaled(Matrix x) const {
    for (Real& element : x.values) element *= scale_;
    return x;
  }

  // A fused kernel finds the scores again, and subtracts the log-sum-exp that it saved. Nothing
  // normalises the row after that, so a last place of its largest score scales all of it.
  Matrix recomputed_weights(const Matrix& scores) const {
    Matrix weights = softmax_rows(math_, scores);
    if constexpr (Arithmetic<Real>::kIsModel) {
      const auto plain = [](const Real& x) { return static_cast<float>(x); };
      const Real top = *std::ranges::max_element(scores.values, {}, plain);
      const Real factor = math_.exp(math_.difference(top, top));
      for (Real& weight : weights.values) weight *= factor;
    }
    return weights;
  }

  Real dot(const Matrix& a, int64_t i, const Matrix& b, int64_t j, int64_t channel) const {
    return sum_of(math_, width_, [&](int64_t c) { return a(i, channel + c) * b(j, channel + c); });
  }

  // `channel` is the head's first.
  template <class Visit>
  void for_each_query(Visit visit) const {
    for (int64_t row = 0; row < queries_.rows; ++row) {
      const Range seen = visible_[row];
      for (int64_t channel = 0; channel < queries_.columns; channel += width_) {
        const auto score = [&](int64_t, int64_t j) {
          const Real product = dot(scoring_, row, keys_, seen.begin + j, channel);
          return math_.is_mirrored() ? product : Real(product * scale_);
        };
        visit(row, channel, tabulate<Real>(1, seen.end - seen.begin, score));
      }
    }
  }

  // From the visible rows to the query's.
  void blend(const Matrix& weights, const Matrix& from, int64_t row, int64_t channel,
             Matrix& to) const {
    for (int64_t c = channel; c < channel + width_; ++c) {
      to(row, c) = sum_of(math_, weights.columns,
                          [&](int64_t j) { return weights[j] * from(visible_[row].begin + j, c); });
    }
  }

  // From the query's row to the visible ones.
  void spread(const Matrix& weights, const Matrix& from, int64_t row, int64_t channel,
              Matrix& to) const {
    for (int64_t j = 0; j < weights.columns; ++j) {
      for (int64_t c = channel; c < channel + width_; ++c) {
        to(visible_[row].begin + j, c) += weights[j] * from(row, c);
      }
    }
  }

  Arithmetic<Real> math_;
  Matrix keys_;
  Matrix values_;
  int64_t width_;
  Real scale_;
  Ranges visible_;
  Matrix queries_;
  Matrix scoring_;  // The queries as the scores get them.
};

}  // namespace assay::autodiff
