#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "assay/core/device.h"
#include "assay/core/tensor.h"
#include "assay/properties/engine/layout.h"

namespace assay {

// Poison is −1 in a signed integer type, and NaN in a floating-point one. That NaN has a payload
// which arithmetic does not make: with all bits set, it would be the one of PyTorch's vector code.
void fill_with_poison(DType dtype, std::span<std::byte> elements);
// False for integers, since −1 may be a result.
bool holds_poison(const Tensor& tensor, int64_t index);

// A tensor on a device, with poison in its gaps and in bands on both sides.
class GuardedBuffer {
 public:
  struct Contents {
    Tensor tensor;
    std::optional<std::string> trespass;  // "before the start", if poison was overwritten there.
  };

  // `shift` moves the tensor by so many 256-byte steps from where the allocator would put it.
  GuardedBuffer(Device device, DType dtype, Shape shape, Layout layout, int64_t shift = 0);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  // `name` must outlive the result.
  assay_tensor view(const char* name) const;

  void write(const Tensor& tensor) { upload(&tensor); }
  void poison() { upload(nullptr); }
  Contents read() const;
  // All that a tensor with no gaps can suffer.
  std::optional<std::string> trespass_in_bands() const;

  // For a contiguous tensor that is `times` equal parts along an axis, and stays on the device.
  void write_repeated(const Tensor& part, size_t axis, int64_t times);
  Contents read_repeat(size_t axis, int64_t times, int64_t index) const;
  int64_t most_changed_repeat(size_t axis, int64_t times) const;

 private:
  // The memory is handled slab by slab: one for each index of the far axis, or just one.
  int64_t slabs() const { return placement_.far_axis ? shape_[*placement_.far_axis] : 1; }
  std::byte* slab_on_device(int64_t slab) const;
  std::byte* slab_in(const Tensor& tensor, int64_t slab) const;
  void upload(const Tensor* tensor);
  // A tensor with no gaps needs no image of its memory, which matters when it takes gigabytes.
  bool has_gaps() const { return placement_.strides != contiguous_strides(shape_); }
  void upload_poison(std::byte* start, int64_t bytes) const;
  // In bytes: of all that one index of the axes before `axis` has.
  int64_t run_from(size_t axis) const {
    return placement_.strides[axis] * shape_[axis] * element_size_;
  }

  Device device_;
  DType dtype_;
  Shape shape_;
  Placement placement_;
  Shape slab_shape_;
  int64_t element_size_;
  int64_t lead_ = 0;        // Bytes of a slab before its first element.
  int64_t span_ = 0;        // From there to the end of its last.
  int64_t slab_bytes_ = 0;  // With both bands.
  int64_t slab_stride_ = 0;
  int64_t reserve_ = 0;  // Untouched bytes before the first slab.
  DeviceMemory memory_;
};

}  // namespace assay
