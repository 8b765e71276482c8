#pragma once

#include <cstddef>
#include <cstdint>

#include "assay/gpu/arguments.h"

namespace assay::gpu {

// Deals a workspace out. With a null one it only counts the bytes.
class WorkspaceCursor {
 public:
  explicit WorkspaceCursor(void* workspace) : base_(static_cast<std::byte*>(workspace)) {}

  void* take_bytes(int64_t bytes) {
    constexpr int64_t kAlignment = 256;
    std::byte* const part = base_ != nullptr ? base_ + used_ : nullptr;
    used_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
    return part;
  }
  template <class Element>
  Element* take(int64_t count) {
    return static_cast<Element*>(take_bytes(count * static_cast<int64_t>(sizeof(Element))));
  }
  // A contiguous [rows, heads, channels].
  Strided<void, 3> take_rows(FloatType type, int64_t rows, int64_t heads, int64_t channels) {
    return {take_bytes(rows * heads * channels * (type == FloatType::fp32 ? 4 : 2)),
            {heads * channels, channels, 1}};
  }
  size_t used() const { return used_; }

 private:
  std::byte* base_;
  int64_t used_ = 0;
};

}  // namespace assay::gpu
