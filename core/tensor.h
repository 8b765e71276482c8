#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "assay/core/dtype.h"

namespace assay {

using Shape = std::vector<int64_t>;

int64_t element_count(const Shape& shape);
Shape contiguous_strides(const Shape& shape);
std::string to_string(const Shape& shape);

// A contiguous, row-major array in host memory. Copies share their elements; `clone` does not.
class Tensor {
 public:
  Tensor() = default;
  Tensor(DType dtype, Shape shape);  // Zeros.
  Tensor(DType dtype, Shape shape, const std::vector<double>& values);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t extent(size_t axis) const { return shape_.at(axis); }
  int64_t size() const { return size_; }
  std::span<std::byte> bytes() const { return {data_.get(), size_ * size_of(dtype_)}; }

  // Elements by their flat index. Writing rounds to the tensor's type.
  double get(int64_t index) const;
  void set(int64_t index, double value);
  void read(int64_t first, std::span<double> to) const;
  void write(int64_t first, std::span<const double> from);
  std::vector<double> values() const;

  Tensor clone() const;
  Tensor to(DType dtype) const;
  Tensor reshaped(Shape shape) const;
  // A copy of the indices [begin, end) of one axis.
  Tensor slice(size_t axis, int64_t begin, int64_t end) const;
  // A copy with the last two axes swapped.
  Tensor transposed() const;

 private:
  DType dtype_ = DType::fp32;
  Shape shape_{0};
  int64_t size_ = 0;
  std::shared_ptr<std::byte> data_;
};

using TensorMap = std::map<std::string, Tensor>;

bool same_bits(const Tensor& a, const Tensor& b);
// Along the first axis.
Tensor concatenate(const std::vector<Tensor>& parts);

// Copies an array of `shape` between two layouts. Strides count elements.
void copy_strided(const Shape& shape, size_t element_size, const std::byte* from,
                  const Shape& from_strides, std::byte* to, const Shape& to_strides);

}  // namespace assay
