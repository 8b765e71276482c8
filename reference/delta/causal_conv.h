// The short convolution that DeltaProduct's layer puts on q, k and v, channel by channel:
//
//   y_t = bias + Σ_j weight_j ⊙ x_{t − (W − 1) + j}
//
// Before a sequence's first token come the W − 1 rows of its state, or zeros.
#pragma once

#include "assay/reference/autodiff/algebra.h"

namespace assay::delta {

struct Convolved {
  autodiff::Var y;
  autodiff::Var final_state;  // The last W − 1 rows of each sequence, its state included.
};

// `weight` is [d, W], and `state` [N·(W − 1), d]. `bias` and `state` may be unset.
inline Convolved causal_conv(const autodiff::Var& x, const autodiff::Var& weight,
                             const autodiff::Var& bias, const autodiff::Var& state,
                             const Integers& lengths) {
  const int64_t past = weight.columns() - 1;
  std::vector<Integers> read(past + 1);  // For each tap, a row of `rows` for each token.
  Integers kept;
  int64_t first = 0;
  for (int64_t sequence = 0; sequence < std::ssize(lengths); ++sequence) {
    const auto row_at = [&](int64_t t) {
      if (t >= 0) return first + t;
      return state ? x.rows() + (sequence + 1) * past + t : autodiff::kNone;
    };
    for (int64_t j = 0; j <= past; ++j) {
      for (int64_t t = 0; t < lengths[sequence]; ++t) read[j].push_back(row_at(t - past + j));
      if (j < past) kept.push_back(row_at(lengths[sequence] - past + j));
    }
    first += lengths[sequence];
  }
  const autodiff::Var rows = state ? autodiff::stack({x, state}) : x;
  // Frameworks store the convolution's gradient before they add the final state's.
  const autodiff::Var convolved = x.tape().activation(rows);
  autodiff::Vars terms;
  for (int64_t j = 0; j <= past; ++j)
    terms.push_back(take_rows(convolved, read[j]) * transposed(columns_of(weight, {j, j + 1})));
  const autodiff::Var y = x.tape().add_all(terms);
  return {bias ? y + bias : y, take_rows(rows, kept)};
}

}  // namespace assay::delta
