// Descriptions of [rows, heads, channels] tensors of 16-bit numbers, for TMA.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>

namespace assay::gpu::hopper {

struct HeadRows {
  const void* data;
  const int64_t* stride;  // Three, in elements.
  int64_t rows;
  int64_t heads;
  int64_t channels;
};

bool can_map(const HeadRows& tensor);

// One copy moves 64 channels of `box_rows` rows of one head, to or from a SwizzledTile.
// Rows outside the tensor load as zeros and are not stored.
cudaError_t make_map(const HeadRows& tensor, int box_rows, CUtensorMap& map);

}  // namespace assay::gpu::hopper
