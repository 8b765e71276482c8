#include "assay/cpu/pace/packer.h"

#include <array>
#include <cmath>

#include "assay/core/dtype.h"
#include "assay/core/error.h"

namespace assay::pace::cpu {
namespace {

int64_t whole_bytes(int64_t bits) { return (bits + 7) >> 3; }

void put_number(Bytes to, DType dtype, double value) {
  alignas(4) std::array<uint8_t, 4> bytes{};
  store_elements(dtype, &value, 1, bytes.data());
  for (int64_t i = 0; i < static_cast<int64_t>(size_of(dtype)); ++i) to[i] = bytes[i];
}

float get_number(Bytes from, DType dtype) {
  alignas(4) std::array<uint8_t, 4> bytes{};
  for (int64_t i = 0; i < static_cast<int64_t>(size_of(dtype)); ++i) bytes[i] = from[i];
  double value = 0;
  load_elements(dtype, bytes.data(), 1, &value);
  return static_cast<float>(value);
}

}  // namespace

Floats Rounded::values() const {
  Floats x = codes;
  for (float& entry : x) entry *= scale;
  return x;
}

Packer::Packer(const assay_call& call) : Rounder(call) {
  for (int64_t head = 0; head < format.heads; ++head) {
    const int bits = format.wide_heads[head] ? format.wide_bits : format.bits;
    states_.push_back({bits, take(whole_bytes(format.entries() * bits)), take(2 * format.groups()),
                       take(format.affine ? whole_bytes(format.groups() * bits) : 0)});
  }
  if (format.key_heads == 0) return;
  for (int64_t head = 0; head < format.heads; ++head) {
    counts_.push_back(row_bytes_);
    values_.push_back(take_buffer(4 * (1 + format.period), format.value_dim, format.value_bits));
  }
  for (int64_t head = 0; head < format.key_heads; ++head)
    keys_.push_back(take_buffer(0, format.key_dim, format.key_bits));
}

// Every part of a row starts on a multiple of 16 bytes.
int64_t Packer::take(int64_t bytes) {
  const int64_t start = row_bytes_;
  row_bytes_ += (bytes + 15) & ~int64_t{15};
  return start;
}

// The scales share a part with the `before` bytes that precede them.
Packer::BufferPlace Packer::take_buffer(int64_t before, int64_t length, int bits) {
  const int64_t pitch = whole_bytes(length * bits);
  const int64_t scales = take(before + (bits == kUnquantized ? 0 : 2 * format.period)) + before;
  return {bits, length, scales, take(format.period * pitch), pitch};
}

void Packer::require_rows(const assay_tensor& tensor) const {
  if (format.dsq || format.fp32_scales || format.free_range || !format.wide_rows.empty())
    reject("the packed layout has no dsq, fp32_scales, free_range or wide rows");
  if (tensor.dtype != ASSAY_UINT8 || tensor.rank != 2 || tensor.shape[1] != row_bytes_)
    reject("{} must be uint8 with rows of {} bytes, for these options", tensor.name, row_bytes_);
}

Bytes Packer::row_of(const assay_tensor& tensor, int64_t row) const {
  return {static_cast<uint8_t*>(tensor.data) + row * tensor.strides[0], tensor.strides[1]};
}

int64_t Packer::key_head(int64_t head) const { return head * format.key_heads / format.heads; }

void Packer::put_codes(Bytes to, std::span<const float> codes, int bits, int added) const {
  for (int64_t i = 0; i < whole_bytes(std::ssize(codes) * bits); ++i) to[i] = 0;
  for (int64_t i = 0; i < std::ssize(codes); ++i) {
    const int64_t bit = first_bit(i, bits);
    const int64_t field = ((std::lrint(codes[i]) + added) & ((1 << bits) - 1)) << (bit & 7);
    to[bit >> 3] |= static_cast<uint8_t>(field);
    if (field > 0xff) to[(bit >> 3) + 1] |= static_cast<uint8_t>(field >> 8);
  }
}

Floats Packer::get_codes(Bytes from, int64_t count, int bits, int added) const {
  Floats codes(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t bit = first_bit(i, bits);
    const int pair = from[bit >> 3] | ((bit & 7) + bits > 8 ? from[(bit >> 3) + 1] << 8 : 0);
    codes[i] = static_cast<float>(((pair >> (bit & 7)) & ((1 << bits) - 1)) - added);
  }
  return codes;
}

Quantized Packer::read_state(Bytes row, int64_t head) const {
  const auto& [bits, codes, scales, zero_points] = states_[head];
  Quantized state{get_codes(row + codes, format.entries(), bits, format.affine ? 0 : bias(bits)),
                  std::vector<Grid>(format.groups())};
  const Floats zeros = format.affine ? get_codes(row + zero_points, format.groups(), bits, 0)
                                     : Floats(format.groups());
  for (int64_t i = 0; i < std::ssize(zeros); ++i) {
    const float scale = get_number(row + scales + 2 * i, DType::fp16);
    state.grids[i] = {scale, scale, zeros[i]};
  }
  return state;
}

void Packer::write_state(Bytes row, int64_t head, const Quantized& state) const {
  const auto& [bits, codes, scales, zero_points] = states_[head];
  put_codes(row + codes, state.codes, bits, format.affine ? 0 : bias(bits));
  Floats zeros;
  for (const Grid& grid : state.grids) {
    put_number(row + scales + 2 * std::ssize(zeros), DType::fp16, grid.scale);
    zeros.push_back(grid.zero_point);
  }
  if (format.affine) put_codes(row + zero_points, zeros, bits, 0);
}

// A wrong count is clamped, and touches nothing outside the slot.
int64_t Packer::read_held(Bytes row, int64_t head) const {
  return std::clamp<int64_t>(std::lrint(get_number(row + counts_[head], DType::int32)), 0,
                             format.period - 1);
}

void Packer::write_held(Bytes row, int64_t head, int64_t held) const {
  put_number(row + counts_[head], DType::int32, static_cast<double>(held));
}

void Packer::put_vector(Bytes row, const BufferPlace& place, int64_t index,
                        const Rounded& x) const {
  const Bytes codes = row + place.codes + index * place.pitch;
  if (place.bits == kUnquantized) {
    for (int64_t i = 0; i < place.length; ++i) put_number(codes + 2 * i, DType::bf16, x.codes[i]);
    return;
  }
  put_number(row + place.scales + 2 * index, DType::fp16, x.scale);
  put_codes(codes, x.codes, place.bits, bias(place.bits));
}

Rounded Packer::get_vector(Bytes row, const BufferPlace& place, int64_t index) const {
  const Bytes codes = row + place.codes + index * place.pitch;
  if (place.bits != kUnquantized) {
    return {get_codes(codes, place.length, place.bits, bias(place.bits)),
            get_number(row + place.scales + 2 * index, DType::fp16)};
  }
  Rounded x{Floats(place.length)};
  for (int64_t i = 0; i < place.length; ++i) x.codes[i] = get_number(codes + 2 * i, DType::bf16);
  return x;
}

Entry Packer::read_entry(Bytes row, int64_t head, int64_t index) const {
  return {get_vector(row, keys_[key_head(head)], index), get_vector(row, values_[head], index),
          get_number(row + counts_[head] + 4 * (1 + index), DType::fp32)};
}

// Heads that share a key write the same bytes.
void Packer::write_entry(Bytes row, int64_t head, int64_t index, const Entry& entry) const {
  put_vector(row, keys_[key_head(head)], index, entry.key);
  put_vector(row, values_[head], index, entry.value);
  put_number(row + counts_[head] + 4 * (1 + index), DType::fp32, entry.gate);
}

}  // namespace assay::pace::cpu
