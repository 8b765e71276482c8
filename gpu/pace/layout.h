// The packed layout, as the kernels need it. Offsets and sizes are in bytes.
#pragma once

#include "assay/gpu/pace/format.h"
#include "assay/gpu/stream/inputs.h"

namespace assay::gpu::pace {

// So many adjacent entries of a line are one thread's at a time.
inline constexpr int kChunk = 32;
inline constexpr int kLongestLine = 256;
inline constexpr int kLongestPeriod = 32;
inline constexpr int kBf16Bits = 16;

struct StateLayout {
  StateLayout() = default;
  // `row_bytes` are those of the states alone.
  StateLayout(const PaceFormat& of_format, const PaceSizes& sizes, int64_t row_bytes);

  PaceFormat format;
  int key_dim = 0;
  int value_dim = 0;
  int lines = 0;
  int line_chunks = 0;
  int group_shift = 0;  // A group has 2 to this power chunks.
  int groups = 0;
  int narrow_bytes = 0;  // Of a head.
  int wide_bytes = 0;
  int bytes = 0;
};

// A head's run of vectors, from the start of its part.
struct VectorsLayout {
  int first = 0;  // Where the first head's part lies in a slot.
  int bytes = 0;  // Of a head's part.
  int scales = 0;
  int codes = 0;
  int pitch = 0;
  int bits = 0;
  int length = 0;
};

struct SlotLayout {
  SlotLayout() = default;
  SlotLayout(const PacePool& pool, const PaceSizes& sizes);

  StateLayout states;
  VectorsLayout values;  // A part starts with the count and the gates.
  VectorsLayout keys;
  int period = 0;
  int heads_per_key = 0;
};

inline PaceSizes sizes_of(const DeltaInputs& a) {
  return {a.key_heads, a.value_heads, 0, a.key_dim, a.value_dim};
}

// Each returns a reason, or null. `sizes.wide_heads` is not read: the rows' size implies it.
const char* why_not_packed(const PaceFormat& format, const PaceSizes& sizes, const PackedRows& rows,
                           int64_t buffer_bytes = 0);
const char* why_not_pool(const PacePool& pool, const PaceSizes& sizes);

}  // namespace assay::gpu::pace
