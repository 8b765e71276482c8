#include "assay/properties/engine/blocks.h"

#include <numeric>

namespace assay {

std::vector<const Axis*> axes_of(const Operation& operation, const std::string& tensor,
                                 size_t rank) {
  std::vector<const Axis*> axes(rank);
  for (const TensorSpec& spec : operation.tensors) {
    if (spec.name != tensor || spec.axes.size() != rank) continue;
    for (size_t i = 0; i < rank; ++i) axes[i] = operation.axis_of_symbol(spec.axes[i]);
  }
  return axes;
}

std::vector<Block> blocks_of(const Operation& operation, const std::string& tensor,
                             const Shape& shape, const Integers& lengths) {
  if (element_count(shape) == 0) return {};
  const std::vector<const Axis*> axes = axes_of(operation, tensor, shape.size());
  const Shape strides = contiguous_strides(shape);
  Block whole{.first = 0, .rows = 1, .row_stride = 0, .columns = 1};
  std::vector<size_t> row_axes;
  Integers starts{0};
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool is_inner = axes[i] == nullptr || axes[i]->role != AxisRole::independent;
    if (is_inner && i + 1 == shape.size()) {
      whole.columns = shape[i];
    } else if (is_inner && (row_axes.empty() || row_axes.back() + 1 == i)) {
      row_axes.push_back(i);
      whole.rows *= shape[i];
      whole.row_stride = strides[i];
    } else {
      Integers finer;
      for (const int64_t start : starts) {
        for (int64_t index = 0; index < shape[i]; ++index)
          finer.push_back(start + index * strides[i]);
      }
      starts = std::move(finer);
    }
  }

  Integers pieces{whole.rows};
  const Axis* along = row_axes.size() == 1 ? axes[row_axes.front()] : nullptr;
  if (along != nullptr && along->role == AxisRole::sequential && !lengths.empty() &&
      !operation.packing->sequences.empty()) {
    pieces = lengths;
    // Another such axis has several rows for each token.
    const int64_t tokens = std::reduce(lengths.begin(), lengths.end());
    for (int64_t& rows : pieces)
      rows *= along->symbol == operation.packing->tokens ? 1 : whole.rows / tokens;
  }
  std::vector<Block> blocks;
  for (const int64_t rows : pieces) {
    for (const int64_t start : starts)
      blocks.push_back({whole.first + start, rows, whole.row_stride, whole.columns});
    whole.first += rows * whole.row_stride;
  }
  return blocks;
}

}  // namespace assay
