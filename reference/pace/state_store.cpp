#include <algorithm>

#include "assay/core/error.h"
#include "assay/reference/pace/storage.h"

namespace assay::pace {
namespace {

template <class Number>
std::vector<Number> load(DType dtype, const std::byte* from, int64_t count) {
  std::vector<double> wide(count);
  load_elements(dtype, from, count, wide.data());
  return {wide.begin(), wide.end()};
}

template <class Number>
void store(DType dtype, const std::vector<Number>& numbers, std::byte* to) {
  const std::vector<double> wide(numbers.begin(), numbers.end());
  store_elements(dtype, wide.data(), std::ssize(wide), to);
}

std::byte* element(const Tensor& tensor, int64_t index) {
  return tensor.bytes().data() + index * static_cast<int64_t>(size_of(tensor.dtype()));
}

// The packed layout goes line by line, so on the key axis it is the plain one transposed.
template <class Number>
std::vector<Number> reordered(std::vector<Number> from, int64_t columns, Axis axis) {
  if (axis == Axis::value) return from;
  const int64_t rows = std::ssize(from) / columns;
  std::vector<Number> to(from.size());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      to[column * rows + row] = from[row * columns + column];
  }
  return to;
}

// What makes every stored code positive.
int bias_of(const Quantizer& q) { return q.grid == Grid::affine ? 0 : 1 << (q.bits - 1); }

}  // namespace

TensorMap zeros_of(const TensorTypes& types) {
  TensorMap tensors;
  for (const auto& [name, type] : types) tensors[name] = Tensor(type.first, type.second);
  return tensors;
}

TensorMap tensors_like(const TensorTypes& types, const TensorMap& tensors) {
  TensorMap found;
  for (const auto& [name, type] : types) {
    const auto& [dtype, shape] = type;
    if (!tensors.contains(name)) reject("the input {} is missing", name);
    const Tensor& tensor = tensors.at(name);
    const bool converts =
        dtype != DType::uint8 && is_floating(dtype) == is_floating(tensor.dtype());
    if (tensor.shape() != shape || (tensor.dtype() != dtype && !converts)) {
      reject("{} is {} of shape {}, but these sizes and options make it {} of shape {}", name,
             name_of(tensor.dtype()), to_string(tensor.shape()), name_of(dtype), to_string(shape));
    }
    found[name] = tensor.dtype() == dtype ? tensor : tensor.to(dtype);
  }
  return found;
}

TensorTypes StateStore::plain_types(const StateFormat& format, const Shape& leading) {
  const Quantizer& q = format.quantizer;
  const auto after_leading = [&](const Shape& own) {
    Shape shape = leading;
    shape.insert(shape.end(), own.begin(), own.end());
    return shape;
  };
  const Shape scales = after_leading(q.scale_shape(format.shape));
  return {{"codes", {DType::int16, after_leading({format.shape.key_dim, format.shape.value_dim})}},
          {"scales", {q.fp32_scales ? DType::fp32 : DType::fp16, scales}},
          {"zero_points", {q.free_range ? DType::fp32 : DType::int16, scales}}};
}

StateStore::StateStore(StateFormat format, const TensorMap& tensors, const std::string& packed_name)
    : format_(std::move(format)) {
  if (tensors.contains(packed_name)) {
    layout_.emplace(format_);
    codes_ = tensors.at(packed_name);
    return;
  }
  codes_ = tensors.at("codes");
  scales_ = tensors.at("scales");
  zero_points_ = tensors.at("zero_points");
}

QuantizedState StateStore::read(int64_t sequence, int64_t head) const {
  const Quantizer q = format_.of_head(head);
  const int64_t size = format_.shape.size();
  const int64_t groups = element_count(q.scale_shape(format_.shape));
  if (!layout_) {
    const int64_t index = sequence * format_.heads + head;
    return {load<int16_t>(codes_.dtype(), element(codes_, index * size), size),
            load<float>(scales_.dtype(), element(scales_, index * groups), groups),
            load<float>(zero_points_.dtype(), element(zero_points_, index * groups), groups)};
  }
  const std::byte* row = element(codes_, sequence * codes_.extent(1));
  const StateLayout::Head& at = layout_->heads[head];
  const int64_t length = q.line_length(format_.shape);
  std::vector<int16_t> codes(size);
  std::ranges::transform(read_fields(row + at.codes, size, q.bits), codes.begin(),
                         [&](uint16_t field) { return field - bias_of(q); });
  std::vector<float> zero_points(groups);
  if (q.grid == Grid::affine)
    std::ranges::copy(read_fields(row + at.zero_points, groups, q.bits), zero_points.begin());
  return {reordered(codes, length, q.axis),
          reordered(load<float>(DType::fp16, row + at.scales, groups), length / q.group, q.axis),
          reordered(zero_points, length / q.group, q.axis)};
}

void StateStore::write(int64_t sequence, int64_t head, const QuantizedState& state) {
  if (!layout_) {
    const int64_t index = sequence * format_.heads + head;
    const auto put = [&](const Tensor& tensor, const auto& numbers) {
      store(tensor.dtype(), numbers, element(tensor, index * std::ssize(numbers)));
    };
    put(codes_, state.codes);
    put(scales_, state.scales);
    put(zero_points_, state.zero_points);
    return;
  }
  const Quantizer q = format_.of_head(head);
  std::byte* row = element(codes_, sequence * codes_.extent(1));
  const StateLayout::Head& at = layout_->heads[head];
  const auto in_lines = [&](const auto& numbers) {
    return reordered(numbers, format_.shape.value_dim, q.axis);
  };
  std::vector<uint16_t> fields(state.codes.size());
  std::ranges::transform(in_lines(state.codes), fields.begin(),
                         [&](int16_t code) { return code + bias_of(q); });
  write_fields(fields, q.bits, row + at.codes);
  store(DType::fp16, in_lines(state.scales), row + at.scales);
  if (q.grid != Grid::affine) return;
  const std::vector<float> zero_points = in_lines(state.zero_points);
  write_fields(std::vector<uint16_t>(zero_points.begin(), zero_points.end()), q.bits,
               row + at.zero_points);
}

}  // namespace assay::pace
