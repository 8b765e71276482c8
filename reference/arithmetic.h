// What the reference's templates compute with. Eigen is slow to compile: include this only from the
// files that instantiate them.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <span>
#include <vector>

#include "assay/core/tensor.h"
#include "assay/reference/precision.h"
#include "assay/reference/small_product.h"

namespace assay {

template <class Real>
using Matrix = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
template <class Real>
using Vector = Eigen::Matrix<Real, Eigen::Dynamic, 1>;

// Eigen compiles a product anew for each kind of operand. These keep that to a minimum.
template <class Real>
void add_product(const Matrix<Real>& a, const Matrix<Real>& b, Matrix<Real>& total) {
  if constexpr (std::is_same_v<Real, double>) {
    if (b.size() <= kLargestSmallOperand)
      return add_small_product({a.data(), b.data(), total.data(), a.rows(), a.cols(), b.cols()});
  }
  total.noalias() += a * b;
}

template <class Real>
Matrix<Real> product(const Matrix<Real>& a, const Matrix<Real>& b) {
  if constexpr (std::is_same_v<Real, double>) {
    Matrix<Real> total = Matrix<Real>::Zero(a.rows(), b.cols());
    add_product(a, b, total);
    return total;
  } else {
    return a * b;
  }
}

template <class Real>
Matrix<Real> scale_rows(const Vector<Real>& factors, const Matrix<Real>& x) {
  return factors.asDiagonal() * x;
}

// Each row of `a` with the same row of `b`.
template <class Real>
Vector<Real> row_dots(const Matrix<Real>& a, const Matrix<Real>& b) {
  return a.cwiseProduct(b).rowwise().sum();
}

// Rounds nothing beyond what `Scalar` does.
template <class Scalar>
struct ExactArithmetic {
  using Real = Scalar;

  Matrix<Real> operand(Matrix<Real> x) const { return x; }
  // The same without a copy, for a large matrix.
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
  const Matrix<Real>& operand_view(const Matrix<Real>& x) const { return x; }
  Matrix<Real> inverse_operand(Matrix<Real> x) const { return x; }
  void carry(Matrix<Real>& /*state*/) const {}
  Matrix<Real> times(const Matrix<Real>& a, const Matrix<Real>& b) const { return product(a, b); }
  Vector<Real> dots(const Matrix<Real>& a, const Matrix<Real>& b) const { return row_dots(a, b); }
  Matrix<Real> sum(const Matrix<Real>& a, const Matrix<Real>& b) const { return a + b; }
  void accumulate(const Matrix<Real>& a, const Matrix<Real>& b, Matrix<Real>& total) const {
    add_product(a, b, total);
  }
  Real difference(const Real& later, const Real& earlier) const { return later - earlier; }
  Real decay(const Real& x) const {
    using std::exp;
    return exp(x);
  }
  Real rsqrt(const Real& x) const {
    using std::sqrt;
    return 1 / sqrt(x);
  }
};

// fp32, with the roundings of one honest model.
struct ModelArithmetic {
  using Real = float;
  Rounding rounding;

  template <class Dense>
  static std::span<float> elements(Dense& x) {
    return {x.data(), static_cast<size_t>(x.size())};
  }

  Matrix<float> operand(Matrix<float> x) const {
    rounding.matrix_operand(elements(x));
    return x;
  }
  Matrix<float> operand_view(const Matrix<float>& x) const { return operand(x); }
  Matrix<float> inverse_operand(Matrix<float> x) const {
    rounding.inverse_operand(elements(x));
    return x;
  }
  void carry(Matrix<float>& state) const { rounding.carried_state(elements(state)); }
  Matrix<float> times(const Matrix<float>& a, const Matrix<float>& b) const {
    const auto first = rounding.first_term(a.cols());
    if (!first) return product(a, b);
    Matrix<float> sums = Matrix<float>::Zero(a.rows(), b.cols());
    for (int64_t i = 0; i < a.rows(); ++i) {
      for (int64_t j = *first; j < a.cols(); ++j) sums.row(i) += a(i, j) * b.row(j);
      for (int64_t j = 0; j < *first; ++j) sums.row(i) += a(i, j) * b.row(j);
    }
    return sums;
  }
  Vector<float> dots(const Matrix<float>& a, const Matrix<float>& b) const {
    const auto first = rounding.first_term(a.cols());
    if (!first) return row_dots(a, b);
    Vector<float> sums = Vector<float>::Zero(a.rows());
    for (int64_t step = 0; step < a.cols(); ++step) {
      const int64_t j = (*first + step) % a.cols();
      sums += a.col(j).cwiseProduct(b.col(j));
    }
    return sums;
  }
  Matrix<float> sum(const Matrix<float>& a, const Matrix<float>& b) const {
    Matrix<float> total = a + b;
    rounding.add_cancellation_errors(a.data(), b.data(), elements(total));
    return total;
  }
  void accumulate(const Matrix<float>& a, const Matrix<float>& b, Matrix<float>& total) const {
    total = sum(total, product(a, b));
  }
  float difference(float later, float earlier) const { return rounding.difference(later, earlier); }
  float decay(float x) const { return rounding.decay(x); }
  float rsqrt(float x) const { return rounding.rsqrt(x); }
};

// `rows` runs of `columns` adjacent elements, `row_stride` apart.
template <class Real>
Matrix<Real> read_matrix(const Tensor& tensor, int64_t first, int64_t rows, int64_t row_stride,
                         int64_t columns) {
  Matrix<Real> matrix(rows, columns);
  std::vector<double> row(columns);
  const auto size = static_cast<int64_t>(size_of(tensor.dtype()));
  const std::byte* const bytes = tensor.bytes().data();
  for (int64_t i = 0; i < rows; ++i) {
    // One head's rows are pages apart, where the processor does not look ahead by itself.
    for (int64_t at = 0; i + 4 < rows && at < columns * size; at += 64)
      __builtin_prefetch(bytes + (first + (i + 4) * row_stride) * size + at);
    tensor.read(first + i * row_stride, row);
    for (int64_t j = 0; j < columns; ++j) matrix(i, j) = static_cast<Real>(row[j]);
  }
  return matrix;
}

template <class Real>
void write_matrix(const Matrix<Real>& matrix, Tensor& tensor, int64_t first, int64_t row_stride) {
  std::vector<double> row(matrix.cols());
  for (int64_t i = 0; i < matrix.rows(); ++i) {
    for (int64_t j = 0; j < matrix.cols(); ++j) row[j] = static_cast<double>(matrix(i, j));
    tensor.write(first + i * row_stride, row);
  }
}

}  // namespace assay
