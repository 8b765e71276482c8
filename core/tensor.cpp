#include "assay/core/tensor.h"

#include <fmt/ranges.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "assay/core/error.h"
#include "assay/core/parallel.h"

namespace assay {
namespace {

void copy_from_axis(size_t axis, const Shape& shape, int64_t element_size, const std::byte* from,
                    const Shape& from_strides, std::byte* to, const Shape& to_strides) {
  if (axis == shape.size()) {
    std::memcpy(to, from, element_size);
  } else if (axis + 1 == shape.size() && from_strides[axis] == 1 && to_strides[axis] == 1) {
    std::memcpy(to, from, shape[axis] * element_size);
  } else {
    for (int64_t i = 0; i < shape[axis]; ++i) {
      copy_from_axis(axis + 1, shape, element_size, from + i * from_strides[axis] * element_size,
                     from_strides, to + i * to_strides[axis] * element_size, to_strides);
    }
  }
}

// Large tensors ask for huge pages. Faulting in small ones can take a third of a reference's time.
std::shared_ptr<std::byte> zeros(size_t size) {
  constexpr size_t kHugePage = 2 << 20;
  const bool is_large = size >= kHugePage;
  size_t room = size + (is_large ? kHugePage : 0);
  void* start = std::calloc(room, 1);
  if (start == nullptr) throw std::bad_alloc();
  const std::shared_ptr<void> owner(start, std::free);
  if (is_large) madvise(std::align(kHugePage, size, start, room), size, MADV_HUGEPAGE);
  return {owner, static_cast<std::byte*>(start)};
}

// The first write to each page of a huge tensor costs more than a copy, unless all cores share it.
void touch_pages(std::span<std::byte> memory) {
  constexpr int64_t kPiece = int64_t{1} << 26;
  constexpr int64_t kPage = 4096;
  if (std::ssize(memory) < 4 * kPiece) return;
  parallel_for(std::ssize(memory) / kPiece, [&](int64_t piece) {
    for (int64_t at = piece * kPiece; at < (piece + 1) * kPiece; at += kPage) memory[at] = {};
  });
}

}  // namespace

int64_t element_count(const Shape& shape) {
  // Leaves room to count bytes, and strides of empty tensors, without overflow.
  constexpr int64_t kLimit = int64_t{1} << 56;
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > kLimit / count) reject("impossible shape {}", to_string(shape));
    count *= std::max<int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * std::max<int64_t>(shape[axis - 1], 1);
  }
  return strides;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)) {
  data_ = zeros((size_ + 1) * size_of(dtype));
  touch_pages(bytes());
}

Tensor::Tensor(DType dtype, Shape shape, const std::vector<double>& values)
    : Tensor(dtype, std::move(shape)) {
  if (std::ssize(values) != size_) {
    reject("{} values do not fill shape {}", values.size(), to_string(shape_));
  }
  write(0, values);
}

double Tensor::get(int64_t index) const {
  double value = 0;
  read(index, {&value, 1});
  return value;
}

void Tensor::set(int64_t index, double value) { write(index, {&value, 1}); }

void Tensor::read(int64_t first, std::span<double> to) const {
  load_elements(dtype_, data_.get() + first * size_of(dtype_), std::ssize(to), to.data());
}

void Tensor::write(int64_t first, std::span<const double> from) {
  store_elements(dtype_, from.data(), std::ssize(from), data_.get() + first * size_of(dtype_));
}

std::vector<double> Tensor::values() const {
  std::vector<double> result(size_);
  read(0, result);
  return result;
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_);
  std::ranges::copy(bytes(), copy.bytes().begin());
  return copy;
}

Tensor Tensor::to(DType dtype) const {
  return dtype == dtype_ ? *this : Tensor(dtype, shape_, values());
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) {
    reject("cannot view shape {} as {}", to_string(shape_), to_string(shape));
  }
  Tensor view = *this;
  view.shape_ = std::move(shape);
  return view;
}

Tensor Tensor::slice(size_t axis, int64_t begin, int64_t end) const {
  Shape shape = shape_;
  shape.at(axis) = end - begin;
  Tensor part(dtype_, shape);
  const Shape strides = contiguous_strides(shape_);
  copy_strided(shape, size_of(dtype_), data_.get() + begin * strides[axis] * size_of(dtype_),
               strides, part.data_.get(), contiguous_strides(shape));
  return part;
}

Tensor Tensor::transposed() const {
  Shape shape = shape_;
  Shape strides = contiguous_strides(shape_);
  std::swap(shape.at(shape.size() - 2), shape.back());
  std::swap(strides.at(shape.size() - 2), strides.back());
  Tensor result(dtype_, shape);
  copy_strided(shape, size_of(dtype_), data_.get(), strides, result.data_.get(),
               contiguous_strides(shape));
  return result;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.size() == 0 || std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0);
}

Tensor concatenate(const std::vector<Tensor>& parts) {
  Shape shape = parts.at(0).shape();
  shape.at(0) = 0;
  for (const Tensor& part : parts) shape[0] += part.extent(0);
  Tensor whole(parts[0].dtype(), shape);
  auto next = whole.bytes().begin();
  for (const Tensor& part : parts) next = std::ranges::copy(part.bytes(), next).out;
  return whole;
}

void copy_strided(const Shape& shape, size_t element_size, const std::byte* from,
                  const Shape& from_strides, std::byte* to, const Shape& to_strides) {
  if (element_count(shape) == 0) return;
  copy_from_axis(0, shape, static_cast<int64_t>(element_size), from, from_strides, to, to_strides);
}

}  // namespace assay
