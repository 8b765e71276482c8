// The primitives that work on one element or one row at a time, and their derivatives.
#pragma once

#include <algorithm>
#include <utility>

#include "assay/reference/autodiff/array.h"
#include "assay/reference/autodiff/tape.h"

namespace assay::autodiff {

template <class Real>
std::pair<Real, Real> value_and_slope(const Arithmetic<Real>& math, Function function,
                                      const Real& x) {
  using std::acos, std::erf, std::sqrt, std::tanh;
  if (function == Function::gelu) {
    static const Real root_two = sqrt(Real(2));
    static const Real root_two_pi = sqrt(2 * acos(Real(-1)));
    const Real below = (1 + erf(x / root_two)) / 2;
    return {x * below, below + x * math.exp(-x * x / 2) / root_two_pi};
  }
  if (function == Function::silu) {
    const Real sigmoid = 1 / (1 + math.exp(-x));
    return {x * sigmoid, sigmoid * (1 + x * (1 - sigmoid))};
  }
  if (function == Function::tanh) {
    const Real y = tanh(x);
    return {y, 1 - y * y};
  }
  if (function == Function::sqrt) {
    const Real y = sqrt(x);
    return {y, 1 / (2 * y)};
  }
  return {1 / x, -1 / (x * x)};
}

template <class Real>
struct Normalized {
  Array<Real> rows;
  std::vector<Real> factors;
};

template <class Real>
Normalized<Real> normalize_rows(const Arithmetic<Real>& math, Array<Real> x, bool centred,
                                double epsilon) {
  const int64_t width = x.columns;
  std::vector<Real> factors(x.rows);
  for (int64_t i = 0; i < x.rows; ++i) {
    if (centred) {
      const Real mean = sum_of(math, width, [&](int64_t j) { return x(i, j); }) / Real(width);
      for (int64_t j = 0; j < width; ++j) x(i, j) -= mean;
    }
    const Real squares = sum_of(math, width, [&](int64_t j) { return x(i, j) * x(i, j); });
    factors[i] = math.rsqrt(squares / Real(width) + Real(epsilon));
    for (int64_t j = 0; j < width; ++j) x(i, j) *= factors[i];
  }
  return {std::move(x), std::move(factors)};
}

template <class Real>
Array<Real> normalize_rows_backward(const Arithmetic<Real>& math, const Normalized<Real>& y,
                                    bool centred, Array<Real> d) {
  const int64_t width = d.columns;
  for (int64_t i = 0; i < d.rows; ++i) {
    const Real along = sum_of(math, width, [&](int64_t j) { return d(i, j) * y.rows(i, j); });
    const Real common = centred ? sum_of(math, width, [&](int64_t j) { return d(i, j); }) : Real(0);
    for (int64_t j = 0; j < width; ++j) {
      d(i, j) = y.factors[i] * (d(i, j) - (common + along * y.rows(i, j)) / Real(width));
    }
  }
  return d;
}

// Kernels keep this one number of a row, so its rounding belongs in the honest models.
template <class Real>
Real log_sum_exp(const Arithmetic<Real>& math, const Array<Real>& x, int64_t row) {
  const Real top = *std::max_element(&x(row, 0), &x(row, 0) + x.columns);
  return top +
         math.log(sum_of(math, x.columns, [&](int64_t j) { return math.exp(x(row, j) - top); }));
}

// The same for a loss. On a CPU, PyTorch's holds the sum in the type of the logits.
template <class Real>
Real log_of_stored_sum_exp(const Arithmetic<Real>& math, const Array<Real>& x, int64_t row) {
  const Real top = *std::max_element(&x(row, 0), &x(row, 0) + x.columns);
  // A class allows rounding, and no overflow: a large vocabulary's sum would leave fp16's range.
  const Real headroom = 256;
  Array<Real> total(1, 1);
  total[0] = sum_of(math, x.columns, [&](int64_t j) { return math.exp(x(row, j) - top); });
  total[0] = total[0] / headroom;
  math.store(total);
  return top + math.log(total[0] * headroom);
}

// As the gradient of a loss gets it: from a log-softmax that the forward pass has stored.
template <class Real>
Array<Real> softmax_from_stored_logs(const Arithmetic<Real>& math, Array<Real> x) {
  for (int64_t i = 0; i < x.rows; ++i) {
    const Real total = log_of_stored_sum_exp(math, x, i);
    for (int64_t j = 0; j < x.columns; ++j) x(i, j) -= total;
  }
  math.store(x);
  for (Real& element : x.values) element = math.exp(element);
  return x;
}

template <class Real>
Array<Real> softmax_rows(const Arithmetic<Real>& math, Array<Real> x) {
  for (int64_t i = 0; i < x.rows; ++i) {
    const Real total = log_sum_exp(math, x, i);
    for (int64_t j = 0; j < x.columns; ++j) x(i, j) = math.exp(x(i, j) - total);
  }
  return x;
}

template <class Real>
Array<Real> softmax_rows_backward(const Arithmetic<Real>& math, const Array<Real>& y,
                                  Array<Real> d) {
  for (int64_t i = 0; i < d.rows; ++i) {
    const Real mean = sum_of(math, d.columns, [&](int64_t j) { return y(i, j) * d(i, j); });
    for (int64_t j = 0; j < d.columns; ++j) d(i, j) = y(i, j) * (d(i, j) - mean);
  }
  return d;
}

// Its derivative is the same with `direction` −1.
template <class Real>
Array<Real> rotate_rows(const Arithmetic<Real>& math, Array<Real> x, const Integers& positions,
                        int64_t heads, double base, int64_t direction) {
  using std::cos, std::sin;
  const int64_t half = x.columns / heads / 2;
  for (int64_t pair = 0; pair < half; ++pair) {
    const Real frequency =
        pair == 0 ? Real(1) : math.exp(-math.log(Real(base)) * Real(pair) / Real(half));
    for (int64_t i = 0; i < x.rows; ++i) {
      const Real angle = Real(direction * positions[i]) * frequency;
      const Real cosine = cos(angle);
      const Real sine = sin(angle);
      for (int64_t j = pair; j < x.columns; j += 2 * half) {
        const Real first = x(i, j);
        x(i, j) = first * cosine - x(i, j + half) * sine;
        x(i, j + half) = first * sine + x(i, j + half) * cosine;
      }
    }
  }
  return x;
}

// From the differences: ‖x‖² − 2x·e + ‖e‖² would cancel under a common offset.
template <class Real>
int64_t nearest_row(const Arithmetic<Real>& math, const Real* point, const Array<Real>& codewords) {
  int64_t best = 0;
  Real least = 0;
  for (int64_t n = 0; n < codewords.rows; ++n) {
    const Real distance = sum_of(math, codewords.columns, [&](int64_t j) {
      const Real gap = point[j] - codewords(n, j);
      return gap * gap;
    });
    if (n == 0 || distance < least) {
      best = n;
      least = distance;
    }
  }
  return best;
}

}  // namespace assay::autodiff
