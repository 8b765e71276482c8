// Eigen's matrices over an Arithmetic. Eigen is slow to compile: include this only from the
// files that instantiate them.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <span>
#include <vector>

#include "assay/core/tensor.h"
#include "assay/reference/arithmetic.h"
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

// The same as a model finds it.
template <class Real>
Matrix<Real> product(const Matrix<Real>& a, const Matrix<Real>& b,
                     const Arithmetic<Real>& arithmetic) {
  if constexpr (Arithmetic<Real>::kIsModel) {
    if (const auto first = arithmetic.first_term_of_product(a.cols())) {
      Matrix<Real> sums = Matrix<Real>::Zero(a.rows(), b.cols());
      for (int64_t i = 0; i < a.rows(); ++i) {
        for (int64_t j = *first; j < a.cols(); ++j) sums.row(i) += a(i, j) * b.row(j);
        for (int64_t j = 0; j < *first; ++j) sums.row(i) += a(i, j) * b.row(j);
      }
      return sums;
    }
  }
  return product(a, b);
}

template <class Real>
Vector<Real> row_dots(const Matrix<Real>& a, const Matrix<Real>& b,
                      const Arithmetic<Real>& arithmetic) {
  if constexpr (Arithmetic<Real>::kIsModel) {
    if (const auto first = arithmetic.first_term_of_product(a.cols())) {
      Vector<Real> sums = Vector<Real>::Zero(a.rows());
      for (int64_t step = 0; step < a.cols(); ++step) {
        const int64_t j = (*first + step) % a.cols();
        sums += a.col(j).cwiseProduct(b.col(j));
      }
      return sums;
    }
  }
  return row_dots(a, b);
}

// a + b, where they may cancel.
template <class Real>
Matrix<Real> sum(const Matrix<Real>& a, const Matrix<Real>& b, const Arithmetic<Real>& arithmetic) {
  Matrix<Real> total = a + b;
  if constexpr (Arithmetic<Real>::kIsModel) {
    arithmetic.rounding().add_cancellation_errors(
        a.data(), b.data(), {total.data(), static_cast<size_t>(total.size())});
  }
  return total;
}

template <class Real>
void add_product(const Matrix<Real>& a, const Matrix<Real>& b, Matrix<Real>& total,
                 const Arithmetic<Real>& arithmetic) {
  if constexpr (Arithmetic<Real>::kIsModel) {
    total = sum(total, product(a, b), arithmetic);
  } else {
    add_product(a, b, total);
  }
}

// A model's error on one number can be next to nothing by chance. These two give it at its typical
// size instead, and 0 for the truth. The first is that of Σ a ⊙ b.
template <class Real>
double inner_product_error(const Matrix<Real>& a, const Matrix<Real>& b,
                           const Arithmetic<Real>& arithmetic) {
  if constexpr (Arithmetic<Real>::kIsModel) {
    // In double, where the squares stay in range.
    const double squares =
        a.template cast<double>().cwiseProduct(b.template cast<double>()).squaredNorm();
    return arithmetic.rounding().sum_error(a.rows() + a.cols(), squares);
  } else {
    return 0;
  }
}

// That of leftᵀ middle right, which is a sum of sums.
template <class Real>
double bilinear_error(const Vector<Real>& left, const Matrix<Real>& middle,
                      const Vector<Real>& right, const Arithmetic<Real>& arithmetic) {
  if constexpr (Arithmetic<Real>::kIsModel) {
    const Eigen::ArrayXd weights = right.template cast<double>().array().square();
    const auto weighted = [&](const auto& x) -> double {
      return (x.template cast<double>().array().square() * weights).sum();
    };
    double inner = 0;
    for (int64_t i = 0; i < left.size(); ++i)
      inner += std::pow(double{left(i)}, 2) * weighted(middle.row(i).transpose());
    const Vector<Real> sums = middle.transpose() * left;
    return arithmetic.rounding().sum_error(left.size(), inner) +
           arithmetic.rounding().sum_error(right.size(), weighted(sums));
  } else {
    return 0;
  }
}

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
