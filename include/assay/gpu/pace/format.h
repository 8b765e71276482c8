// How the PACE kernels round states and buffers. docs/pace.md defines the formats and the layout.
//
// The caller owns all memory and the stream. A launch allocates nothing, never waits for the
// device, and can be captured in a graph. Results are the same from run to run.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "assay/gpu/arguments.h"

namespace assay::gpu {

enum class PaceGrid : uint8_t { symmetric, affine, dsq };
enum class PaceAxis : uint8_t { key, value };

// The defaults are those of pace-4. Packed states have 4 or 8 bits, groups of 32, 64 or 128, and K
// and V in multiples of 32 up to 256.
struct PaceFormat {
  int bits = 4;
  int group = 64;
  PaceAxis axis = PaceAxis::key;
  PaceGrid grid = PaceGrid::symmetric;
  int wide_bits = 8;
  const bool* wide = nullptr;  // [HV] on the device: the heads of `wide_bits`. Null: none.
};

// Widths are 4, 8 or 16, which is bf16. The period is at most 32.
struct PaceBuffer {
  int key_bits = 8;
  int value_bits = 8;
  int period = 8;
};

// Rows of bytes, one for each sequence or slot. `data` and `stride` are multiples of 16.
struct PackedRows {
  void* data = nullptr;
  int64_t rows = 0;
  int64_t bytes = 0;  // Of a row.
  int64_t stride = 0;
};

struct PaceSizes {
  int key_heads = 0;
  int value_heads = 0;
  int wide_heads = 0;  // How many of the value heads.
  int key_dim = 0;
  int value_dim = 0;
};

// Of one sequence's packed states, and of a whole slot. A slot of zero bytes holds a zero state.
int64_t state_bytes(const PaceFormat& format, const PaceSizes& sizes);
int64_t slot_bytes(const PaceFormat& format, const PaceBuffer& buffer, const PaceSizes& sizes);

// What pace.prefill and pace.decode share. No two sequences may name the same slot. One outside the
// pool is taken for −1, and so is every slot if `wide` has more heads than a row has room for.
struct PacePool {
  PaceFormat format;
  PaceBuffer buffer;
  PackedRows pool;
  const void* slots = nullptr;  // [N]
  IndexType slots_type = IndexType::int32;
};

}  // namespace assay::gpu
