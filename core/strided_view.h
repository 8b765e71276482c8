#pragma once

#include <cstddef>
#include <cstdint>

#include "assay/core/dtype.h"
#include "assay/core/plugin.h"

namespace assay {

// One element at a time of a tensor in host memory, whatever its type. For plain CPU kernels.
class StridedView {
 public:
  StridedView(const assay_call& call, const char* name) : tensor_(assay_find_tensor(&call, name)) {}

  explicit operator bool() const { return tensor_ != nullptr; }
  DType dtype() const { return static_cast<DType>(tensor_->dtype); }
  int64_t extent(int axis) const { return tensor_->shape[axis]; }
  int64_t stride(int axis) const { return tensor_->strides[axis]; }

  template <class... Index>
  int64_t offset(Index... indices) const {
    int64_t total = 0;
    int axis = 0;
    ((total += static_cast<int64_t>(indices) * stride(axis++)), ...);
    return total;
  }

  double load(int64_t offset) const {
    double value = 0;
    load_elements(dtype(), address(offset), 1, &value);
    return value;
  }
  void store(int64_t offset, double value) const {
    store_elements(dtype(), &value, 1, address(offset));
  }

  template <class... Index>
  float operator()(Index... indices) const {
    return static_cast<float>(load(offset(indices...)));
  }

 private:
  std::byte* address(int64_t offset) const {
    return static_cast<std::byte*>(tensor_->data) + offset * static_cast<int64_t>(size_of(dtype()));
  }

  const assay_tensor* tensor_;
};

}  // namespace assay
