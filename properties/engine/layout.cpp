#include "assay/properties/engine/layout.h"

#include <algorithm>
#include <array>

#include "assay/core/error.h"

namespace assay {
namespace {

constexpr std::array<std::string_view, 7> kNames{"contiguous", "padded", "unaligned", "interleaved",
                                                 "permuted",   "far",    "far-inner"};

Shape padded_strides(Shape shape, int64_t after_row, int64_t after_others) {
  for (int64_t& extent : shape) extent += after_others;
  shape.back() += after_row - after_others;
  return contiguous_strides(shape);
}

Placement place_far(const Shape& shape, size_t axis) {
  if (axis >= shape.size() || shape[axis] < 2) return {contiguous_strides(shape)};
  Shape slab = shape;
  slab[axis] = 1;
  // Past 2³² even an unsigned offset wraps. A slab's bands need room whatever the extent.
  constexpr int64_t kAlignment = 256;
  constexpr int64_t kRoomForBands = 1 << 13;
  const int64_t stride =
      std::max((int64_t{1} << 32) / (shape[axis] - 1), element_count(slab) + kRoomForBands);
  Placement placement{.strides = contiguous_strides(slab), .far_axis = axis};
  placement.strides[axis] = (stride / kAlignment + 1) * kAlignment;
  return placement;
}

}  // namespace

std::vector<Value> layout_names() {
  std::vector<Value> names;
  names.reserve(kNames.size());
  for (const std::string_view name : kNames) names.emplace_back(std::string(name));
  return names;
}

LayoutChoice LayoutChoice::from(const Settings& knobs) {
  LayoutChoice choice;
  if (knobs.has("layout")) {
    const auto* found = std::ranges::find(kNames, knobs.text("layout"));
    if (found == kNames.end()) reject("unknown layout '{}'", knobs.text("layout"));
    choice.layout = static_cast<Layout>(found - kNames.begin());
  }
  if (knobs.has("layout_of")) choice.subject = knobs.text("layout_of");
  return choice;
}

Placement place(const Shape& shape, Layout layout) {
  Placement placement{contiguous_strides(shape)};
  if (shape.empty() || element_count(shape) == 0) return placement;
  switch (layout) {
    case Layout::contiguous:
      break;
    case Layout::padded:
      placement.strides = padded_strides(shape, 16, 1);
      break;
    case Layout::unaligned:
      placement = {.strides = padded_strides(shape, 1, 0), .offset = 1};
      break;
    case Layout::interleaved:
      for (int64_t& stride : placement.strides) stride *= 2;
      break;
    case Layout::permuted:
      if (shape.size() >= 2) {
        Shape swapped = shape;
        std::swap(swapped[0], swapped[1]);
        placement.strides = contiguous_strides(swapped);
        std::swap(placement.strides[0], placement.strides[1]);
      }
      break;
    case Layout::far:
      return place_far(shape, 0);
    case Layout::far_inner:
      return place_far(shape, 1);
  }
  return placement;
}

}  // namespace assay
