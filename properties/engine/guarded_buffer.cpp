#include "assay/properties/engine/guarded_buffer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "assay/core/periods.h"

namespace assay {
namespace {

constexpr int64_t kBand = 1 << 16;
constexpr int64_t kFarBand = 1 << 11;
constexpr const char* kBeforeTheStart = "before the start";
constexpr const char* kPastTheEnd = "past the end";

std::vector<std::byte> poison_of(DType dtype, int64_t bytes) {
  std::vector<std::byte> poison(bytes);
  fill_with_poison(dtype, poison);
  return poison;
}

// The index of the first byte that is not poison, or the size.
int64_t first_unpoisoned(DType dtype, const std::vector<std::byte>& bytes) {
  const std::vector<std::byte> piece = poison_of(dtype, kFarBand);
  for (int64_t at = 0; at < std::ssize(bytes); at += kFarBand) {
    const auto part = std::span(bytes).subspan(at, std::min(kFarBand, std::ssize(bytes) - at));
    // memcmp settles the usual case many times faster than a search.
    if (std::memcmp(part.data(), piece.data(), part.size()) == 0) continue;
    return at + (std::ranges::mismatch(part, piece).in1 - part.begin());
  }
  return std::ssize(bytes);
}

}  // namespace

void fill_with_poison(DType dtype, std::span<std::byte> elements) {
  std::ranges::fill(elements, std::byte{0xff});
  if (!is_floating(dtype)) return;
  const size_t size = size_of(dtype);
  for (size_t at = 0; at < elements.size(); at += size) elements[at] = std::byte{0xf5};
}

bool holds_poison(const Tensor& tensor, int64_t index) {
  const auto size = static_cast<int64_t>(size_of(tensor.dtype()));
  return is_floating(tensor.dtype()) &&
         std::ranges::equal(tensor.bytes().subspan(index * size, size),
                            poison_of(tensor.dtype(), size));
}

GuardedBuffer::GuardedBuffer(Device device, DType dtype, Shape shape, Layout layout, int64_t shift)
    : device_(std::move(device)),
      dtype_(dtype),
      shape_(std::move(shape)),
      placement_(place(shape_, layout)),
      slab_shape_(shape_),
      element_size_(static_cast<int64_t>(size_of(dtype))) {
  const int64_t band = placement_.far_axis ? kFarBand : kBand;
  if (placement_.far_axis) {
    slab_shape_[*placement_.far_axis] = 1;
    slab_stride_ = placement_.strides[*placement_.far_axis] * element_size_;
    // An offset that wraps to a negative number then gives a wrong result, not a crash.
    if (device_.is_host()) reserve_ = element_size_ << 31;
  }
  reserve_ += 256 * shift;
  if (element_count(shape_) > 0) {
    span_ = element_size_;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      span_ += (slab_shape_[axis] - 1) * placement_.strides[axis] * element_size_;
    }
  }
  lead_ = band + placement_.offset * element_size_;
  slab_bytes_ = lead_ + span_ + band;
  memory_ = device_.allocate(reserve_ + (slabs() - 1) * slab_stride_ + slab_bytes_);
}

assay_tensor GuardedBuffer::view(const char* name) const {
  assay_tensor view{.name = name,
                    .data = slab_on_device(0) + lead_,
                    .dtype = static_cast<assay_dtype>(dtype_),
                    .rank = static_cast<int32_t>(shape_.size()),
                    .shape = {},
                    .strides = {}};
  std::ranges::copy(shape_, view.shape);
  std::ranges::copy(placement_.strides, view.strides);
  return view;
}

std::byte* GuardedBuffer::slab_on_device(int64_t slab) const {
  return memory_.get() + reserve_ + slab * slab_stride_;
}

std::byte* GuardedBuffer::slab_in(const Tensor& tensor, int64_t slab) const {
  const int64_t stride = placement_.far_axis ? contiguous_strides(shape_)[*placement_.far_axis] : 0;
  return tensor.bytes().data() + slab * stride * element_size_;
}

void GuardedBuffer::upload_poison(std::byte* start, int64_t bytes) const {
  constexpr int64_t kPiece = 1 << 20;
  device_.upload(start, poison_of(dtype_, std::min(bytes, kPiece)));
  if (bytes > kPiece) repeat_bytes(device_, start, kPiece, bytes);
}

void GuardedBuffer::upload(const Tensor* tensor) {
  if (!has_gaps()) {
    std::byte* const start = slab_on_device(0);
    upload_poison(start, tensor != nullptr ? lead_ : lead_ + span_);
    if (tensor != nullptr) device_.upload(start + lead_, tensor->bytes());
    upload_poison(start + lead_ + span_, slab_bytes_ - lead_ - span_);
    return;
  }
  std::vector<std::byte> image = poison_of(dtype_, slab_bytes_);
  for (int64_t slab = 0; slab < slabs(); ++slab) {
    if (tensor != nullptr) {
      copy_strided(slab_shape_, element_size_, slab_in(*tensor, slab), contiguous_strides(shape_),
                   &image[lead_], placement_.strides);
    }
    device_.upload(slab_on_device(slab), image);
  }
}

void GuardedBuffer::write_repeated(const Tensor& part, size_t axis, int64_t times) {
  poison();
  const int64_t run = run_from(axis);
  for (int64_t at = 0; at < span_; at += run) {
    std::byte* const start = slab_on_device(0) + lead_ + at;
    device_.upload(start, part.bytes().subspan(at / times, run / times));
    repeat_bytes(device_, start, run / times, run);
  }
}

GuardedBuffer::Contents GuardedBuffer::read_repeat(size_t axis, int64_t times,
                                                   int64_t index) const {
  Shape shape = shape_;
  shape[axis] /= times;
  const Tensor part(dtype_, shape);
  const int64_t run = run_from(axis);
  for (int64_t at = 0; at < span_; at += run) {
    device_.download(part.bytes().subspan(at / times, run / times),
                     slab_on_device(0) + lead_ + at + run / times * index);
  }
  return {.tensor = part, .trespass = trespass_in_bands()};
}

int64_t GuardedBuffer::most_changed_repeat(size_t axis, int64_t times) const {
  const int64_t run = run_from(axis);
  int64_t index = 0;
  // The highest offsets come first.
  for (int64_t at = span_ - run; at >= 0 && index == 0; at -= run)
    index = most_changed_period(device_, slab_on_device(0) + lead_ + at, run / times, times);
  return index;
}

std::optional<std::string> GuardedBuffer::trespass_in_bands() const {
  const auto is_intact = [&](int64_t begin, int64_t end) {
    std::vector<std::byte> band(end - begin);
    device_.download(band, slab_on_device(0) + begin);
    return first_unpoisoned(dtype_, band) == end - begin;
  };
  if (!is_intact(0, lead_)) return kBeforeTheStart;
  if (!is_intact(lead_ + span_, slab_bytes_)) return kPastTheEnd;
  return std::nullopt;
}

GuardedBuffer::Contents GuardedBuffer::read() const {
  Contents contents{.tensor = Tensor(dtype_, shape_), .trespass = std::nullopt};
  if (!has_gaps()) {
    device_.download(contents.tensor.bytes(), slab_on_device(0) + lead_);
    contents.trespass = trespass_in_bands();
    return contents;
  }
  std::vector<std::byte> image(slab_bytes_);
  // One poisoned row, which zero strides repeat over every element.
  const std::vector<std::byte> row =
      poison_of(dtype_, (shape_.empty() ? 1 : shape_.back()) * element_size_);
  Shape repeating(shape_.size(), 0);
  if (!repeating.empty()) repeating.back() = 1;

  for (int64_t slab = 0; slab < slabs(); ++slab) {
    device_.download(image, slab_on_device(slab));
    copy_strided(slab_shape_, element_size_, &image[lead_], placement_.strides,
                 slab_in(contents.tensor, slab), contiguous_strides(shape_));
    copy_strided(slab_shape_, element_size_, row.data(), repeating, &image[lead_],
                 placement_.strides);
    const int64_t at = first_unpoisoned(dtype_, image);
    if (at == slab_bytes_ || contents.trespass) continue;
    if (at < lead_ && slab == 0) {
      contents.trespass = kBeforeTheStart;
    } else if (at >= lead_ + span_ && slab == slabs() - 1) {
      contents.trespass = kPastTheEnd;
    } else {
      contents.trespass = "between the elements";
    }
  }
  return contents;
}

}  // namespace assay
