// The last step of a sum over blocks. Each leaves its part in the workspace, and these add the
// parts in a fixed order: atomic additions would give other bits on every run.
#pragma once

#include <initializer_list>

#include "assay/gpu/rowwise/launch.h"

namespace assay::gpu::rowwise {

// `constant`, times and over numbers on the device, where those are not null.
struct Factor {
  __host__ __device__ double value() const {
    return constant * (times != nullptr ? *times : 1.0F) *
           (over_count != nullptr ? *over_count : 1);
  }

  double constant = 1;
  const float* times = nullptr;
  const double* over_count = nullptr;  // A reciprocal.
};

// *total = factor · Σ parts
void add_up(Queue& queue, const float* parts, int64_t count, const Factor& factor, float* total);

// `count` contiguous tensors of the extents [layers, rows, columns].
struct Parts {
  __host__ __device__ int64_t size() const { return int64_t{layers} * rows * columns; }
  __host__ __device__ float* operator[](int64_t index) const { return data + index * size(); }

  float* data;
  int64_t count;
  int layers;
  int rows;
  int columns;
};

inline Parts take_parts(Queue& queue, int64_t count, int columns, int rows = 1, int layers = 1) {
  return {queue.take<float>(count * layers * rows * columns), count, layers, rows, columns};
}

// tensor = factor · Σ parts. A null tensor is left out.
struct Total {
  Total() = default;
  Total(const Parts& of, const Output<3>& to, const Factor& times = {})
      : parts(of), tensor(to), factor(times) {}
  Total(const Parts& of, const Output<2>& to)
      : Total(of, Output<3>{to.data, {0, to.stride[0], to.stride[1]}}) {}
  Total(const Parts& of, const Output<1>& to)
      : Total(of, Output<3>{to.data, {0, 0, to.stride[0]}}) {}

  Parts parts{};
  Output<3> tensor;
  Factor factor;
};

// Up to six, in one launch.
void add_parts(Queue& queue, FloatType type, std::initializer_list<Total> totals);

}  // namespace assay::gpu::rowwise
