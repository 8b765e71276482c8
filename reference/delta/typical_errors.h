// A row of d_β or d_g is one number, so a model's error on it can be next to nothing by chance. The
// chunked models are many enough to make up for that. But they group the terms otherwise, and miss
// roundings of the token-by-token form. Its two models therefore add those at their typical size.
#pragma once

#include <cmath>
#include <variant>

#include "assay/reference/arithmetic.h"

namespace assay::delta {

// Follows one head from its last token to its first.
class TypicalErrors {
 public:
  using Vec = Vector<float>;
  using Mat = Matrix<float>;

  // From the final state and its gradient.
  TypicalErrors(const Rounding& rounding, const Mat& state, const Mat& d_state)
      : rounding_(rounding),
        gate_(rounding.sum_error(state.rows() + state.cols(),
                                 (squares(state) * squares(d_state)).sum())) {}

  // Of d_β = kᵀ dS e, where e = v − Sᵀk and x = dSᵀk.
  float of_beta(const Vec& key, const Mat& state, const Mat& d_state, const Vec& x,
                const Vec& missing) const {
    return static_cast<float>(of_form(key, d_state, missing) + of_form(key, state, x));
  }

  // Of d_g as a running sum. It starts at ⟨S, dS⟩, and gains qᵀ S d_o and loses β kᵀ dS v.
  float of_gate() const { return static_cast<float>(gate_); }
  void add_to_gate(const Vec& left, const Mat& middle, const Vec& right) {
    const double error = of_form(left, middle, right);
    gate_ = std::copysign(std::hypot(gate_, error), error);
  }

 private:
  // In double, where they stay in range.
  template <class Dense>
  static auto squares(const Dense& x) -> decltype(x.template cast<double>().array().square()) {
    return x.template cast<double>().array().square();
  }

  // Of leftᵀ middle right, which is a sum of sums.
  double of_form(const Vec& left, const Mat& middle, const Vec& right) const {
    const Eigen::ArrayXd weights = squares(right);
    double inner = 0;
    for (int64_t i = 0; i < left.size(); ++i)
      inner += std::pow(double{left(i)}, 2) * (squares(middle.row(i).transpose()) * weights).sum();
    const Vec sums = middle.transpose() * left;
    return rounding_.sum_error(left.size(), inner) +
           rounding_.sum_error(right.size(), (squares(sums) * weights).sum());
  }

  Rounding rounding_;
  double gate_;
};

inline TypicalErrors typical_errors(const ModelArithmetic& arithmetic, const Matrix<float>& state,
                                    const Matrix<float>& d_state) {
  return {arithmetic.rounding, state, d_state};
}

// The reference adds none.
template <class Real>
std::monostate typical_errors(const ExactArithmetic<Real>& /*arithmetic*/,
                              const Matrix<Real>& /*state*/, const Matrix<Real>& /*d_state*/) {
  return {};
}

}  // namespace assay::delta
