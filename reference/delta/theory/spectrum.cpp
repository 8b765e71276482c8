#include "assay/reference/delta/theory/spectrum.h"

#include <Eigen/SVD>
#include <cmath>
#include <numeric>

#include "assay/core/error.h"
#include "assay/reference/matrix.h"

namespace assay::delta {

std::vector<double> singular_values(const Tensor& matrix) {
  if (matrix.shape().size() != 2 || matrix.size() == 0) {
    reject("expected a matrix, not shape {}", to_string(matrix.shape()));
  }
  const int64_t rows = matrix.extent(0);
  const int64_t columns = matrix.extent(1);
  // Padded to a square, which spares compiling a QR decomposition.
  Matrix<double> square = Matrix<double>::Zero(std::max(rows, columns), std::max(rows, columns));
  square.topLeftCorner(rows, columns) = read_matrix<double>(matrix, 0, rows, columns, columns);
  if (!square.allFinite()) reject("the matrix is not finite");
  const Vector<double> values =
      Eigen::JacobiSVD<Matrix<double>, Eigen::NoQRPreconditioner>(square).singularValues();
  return {values.begin(), values.begin() + std::min(rows, columns)};
}

double effective_rank(const Tensor& matrix) {
  const std::vector<double> values = singular_values(matrix);
  const double total = std::accumulate(values.begin(), values.end(), 0.0);
  double entropy = 0;
  for (const double value : values)
    entropy -= value > 0 ? value / total * std::log(value / total) : 0;
  return total > 0 ? std::exp(entropy) : 0;
}

bool cannot_expand(const Tensor& transition) {
  constexpr double kRounding = 1e-12;
  return singular_values(transition).front() <= 1 + kRounding;
}

}  // namespace assay::delta
