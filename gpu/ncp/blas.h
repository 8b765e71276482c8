// Matrix products on cuBLAS, by rows.
#pragma once

#include "assay/gpu/ncp/launch.h"

namespace assay::gpu::ncp {

struct Matrix {
  Matrix transposed() const { return {data, type, pitch, !is_transposed}; }
  // From this row and column, as it is stored.
  Matrix from(int64_t row, int64_t column) const;

  const void* data;
  FloatType type;
  int64_t pitch;  // From one stored row to the next, in elements.
  bool is_transposed = false;
};

// Each row starts at a multiple of 128 bytes.
Matrix take_matrix(Queue& queue, FloatType type, int64_t rows, int64_t columns);

// The queue refuses a tensor that cuBLAS cannot read.
Matrix matrix_of(Queue& queue, FloatType type, const Input<2>& tensor, int rows, int columns);

struct Scalars {
  const float* alpha;
  const float* beta;
  bool on_device = false;
};

class Blas {
 public:
  explicit Blas(Queue& queue, bool with_tf32 = false);

  // c = alpha·a·b + beta·c, which is `rows` × `columns`, with sums of `terms` in fp32.
  void multiply(const Matrix& a, const Matrix& b, const Matrix& c, int rows, int columns, int terms,
                const Scalars& scalars) const;

 private:
  Queue& queue_;
  void* workspace_;
  bool with_tf32_;
};

}  // namespace assay::gpu::ncp
