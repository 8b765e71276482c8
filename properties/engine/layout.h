// Ways to lay a tensor out in memory, each of which breaks an assumption that kernels make.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "assay/core/settings.h"
#include "assay/core/tensor.h"

namespace assay {

enum class Layout : uint8_t {
  contiguous,
  padded,       // Gaps after every axis, which keep rows as aligned as they were.
  unaligned,    // Starts one element late, and has one more after each row.
  interleaved,  // Every other element, as in one half of a joint projection.
  permuted,     // The first two axes are swapped in memory.
  far,          // The first axis spans more than 2³² elements.
  far_inner,    // The second does.
};

inline constexpr std::string_view kEveryTensor = "all";

std::vector<Value> layout_names();

// Which tensors of a case have which layout: the knobs `layout` and `layout_of`.
struct LayoutChoice {
  static LayoutChoice from(const Settings& knobs);

  Layout of(const std::string& tensor) const {
    return subject == kEveryTensor || subject == tensor ? layout : Layout::contiguous;
  }
  bool is_far() const { return layout >= Layout::far; }

  Layout layout = Layout::contiguous;
  std::string subject{kEveryTensor};
};

struct Placement {
  Shape strides;
  int64_t offset = 0;                // Of the first element, from an aligned address.
  std::optional<size_t> far_axis{};  // Between its indices lie gaps too large to fill.
};

Placement place(const Shape& shape, Layout layout);

}  // namespace assay
