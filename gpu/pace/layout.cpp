#include "assay/gpu/pace/layout.h"

#include <bit>

#include "assay/gpu/stream/requirements.h"

namespace assay::gpu {
namespace pace {
namespace {

// So that any offset within a slot fits an int.
constexpr int kMostHeads = 8192;

int aligned(int bytes) { return (bytes + 15) / 16 * 16; }

int head_bytes(const PaceFormat& format, const PaceSizes& sizes, int bits) {
  const int entries = sizes.key_dim * sizes.value_dim;
  const int groups = entries / format.group;
  return aligned((entries * bits + 7) / 8) + aligned(2 * groups) +
         (format.grid == PaceGrid::affine ? aligned((groups * bits + 7) / 8) : 0);
}

VectorsLayout vectors_after(int header, int period, int length, int bits) {
  const int codes = aligned(header + (bits == kBf16Bits ? 0 : 2 * period));
  const int pitch = (length * bits + 7) / 8;
  return {0, aligned(codes + period * pitch), header, codes, pitch, bits, length};
}

VectorsLayout values_of(const PaceBuffer& buffer, const PaceSizes& sizes) {
  return vectors_after(4 + 4 * buffer.period, buffer.period, sizes.value_dim, buffer.value_bits);
}

VectorsLayout keys_of(const PaceBuffer& buffer, const PaceSizes& sizes) {
  return vectors_after(0, buffer.period, sizes.key_dim, buffer.key_bits);
}

int64_t buffer_bytes(const PaceBuffer& buffer, const PaceSizes& sizes) {
  return int64_t{sizes.value_heads} * values_of(buffer, sizes).bytes +
         int64_t{sizes.key_heads} * keys_of(buffer, sizes).bytes;
}

int line_length(const PaceFormat& format, const PaceSizes& sizes) {
  return format.axis == PaceAxis::key ? sizes.key_dim : sizes.value_dim;
}

bool fits_some_choice(const PaceFormat& format, PaceSizes sizes, int64_t bytes) {
  const int most = format.wide != nullptr ? sizes.value_heads : 0;
  for (sizes.wide_heads = 0; sizes.wide_heads <= most; ++sizes.wide_heads) {
    if (state_bytes(format, sizes) == bytes) return true;
  }
  return false;
}

}  // namespace

StateLayout::StateLayout(const PaceFormat& of_format, const PaceSizes& sizes, int64_t row_bytes)
    : format(of_format),
      key_dim(sizes.key_dim),
      value_dim(sizes.value_dim),
      lines(key_dim * value_dim / line_length(format, sizes)),
      line_chunks(line_length(format, sizes) / kChunk),
      group_shift(std::countr_zero(static_cast<unsigned>(format.group / kChunk))),
      groups(key_dim * value_dim / format.group),
      narrow_bytes(head_bytes(format, sizes, format.bits)),
      wide_bytes(head_bytes(format, sizes, format.wide_bits)),
      bytes(static_cast<int>(row_bytes)) {}

SlotLayout::SlotLayout(const PacePool& pool, const PaceSizes& sizes)
    : states(pool.format, sizes, pool.pool.bytes - buffer_bytes(pool.buffer, sizes)),
      values(values_of(pool.buffer, sizes)),
      keys(keys_of(pool.buffer, sizes)),
      period(pool.buffer.period),
      heads_per_key(sizes.value_heads / sizes.key_heads) {
  values.first = states.bytes;
  keys.first = values.first + sizes.value_heads * values.bytes;
}

const char* why_not_packed(const PaceFormat& format, const PaceSizes& sizes, const PackedRows& rows,
                           int64_t buffer_bytes) {
  const auto is_width = [](int bits) { return bits == 4 || bits == 8; };
  const auto is_size = [](int size) {
    return size > 0 && size <= kLongestLine && size % kChunk == 0;
  };
  if (format.grid == PaceGrid::dsq) return "the packed layout has no dsq";
  if (!is_width(format.bits) || (format.wide != nullptr && !is_width(format.wide_bits)))
    return "the packed kernels take states of 4 or 8 bits";
  if (!is_size(sizes.key_dim) || !is_size(sizes.value_dim))
    return "the packed kernels take K and V in multiples of 32, up to 256";
  if (format.group < 1 || line_length(format, sizes) % format.group != 0)
    return "the group size does not divide the axis";
  if (format.group != 32 && format.group != 64 && format.group != 128)
    return "the packed kernels take groups of 32, 64 or 128";
  if (sizes.value_heads < 1 || sizes.value_heads > kMostHeads)
    return "there must be 1 to 8,192 heads";
  if (rows.rows < 0 || (rows.rows > 0 && rows.data == nullptr)) return "the packed rows are null";
  if (reinterpret_cast<uintptr_t>(rows.data) % 16 != 0 || (rows.rows > 1 && rows.stride % 16 != 0))
    return "each packed row must be contiguous, and start on a multiple of 16 bytes";
  if (!fits_some_choice(format, sizes, rows.bytes - buffer_bytes))
    return "the size of a packed row does not fit this format and these sizes";
  return why_not_portable();
}

const char* why_not_pool(const PacePool& pool, const PaceSizes& sizes) {
  const auto is_width = [](int bits) { return bits == 4 || bits == 8 || bits == kBf16Bits; };
  if (!is_width(pool.buffer.key_bits) || !is_width(pool.buffer.value_bits))
    return "the kernels take buffers of 4, 8 or 16 bits";
  if (pool.buffer.period < 1 || pool.buffer.period > kLongestPeriod)
    return "the kernels take periods from 1 to 32";
  if (pool.slots == nullptr) return "slots must not be null";
  return why_not_packed(pool.format, sizes, pool.pool, buffer_bytes(pool.buffer, sizes));
}

}  // namespace pace

int64_t state_bytes(const PaceFormat& format, const PaceSizes& sizes) {
  return int64_t{sizes.value_heads - sizes.wide_heads} *
             pace::head_bytes(format, sizes, format.bits) +
         int64_t{sizes.wide_heads} * pace::head_bytes(format, sizes, format.wide_bits);
}

int64_t slot_bytes(const PaceFormat& format, const PaceBuffer& buffer, const PaceSizes& sizes) {
  return state_bytes(format, sizes) + pace::buffer_bytes(buffer, sizes);
}

}  // namespace assay::gpu
