// pace.quantize and pace.dequantize on the GPU, for sm_80 and later. They need no workspace.
#pragma once

#include "assay/gpu/pace/format.h"

namespace assay::gpu {

struct PaceStates {
  int64_t sequences = 0;  // N
  int heads = 0;          // HV
  int key_dim = 0;
  int value_dim = 0;
  PaceFormat format;
};

// To the packed layout, and back.
struct PacePack : PaceStates {
  Strided<const float, 4> states;  // [N, HV, K, V]
  PackedRows packed;
};
struct PaceUnpack : PaceStates {
  PackedRows packed;
  Strided<float, 4> states;
};

// The plain layout has every scheme: 2 to 8 bits, any group, and K and V up to 256.
struct PacePlain : PaceStates {
  bool rotate = false;
  bool fp32_scales = false;
  bool free_range = false;
  bool wide_rows = false;  // The format's `wide` is then [HV, K], and `wide_bits` may be 16.

  // These are contiguous.
  int16_t* codes = nullptr;
  void* scales = nullptr;       // fp16, or with `fp32_scales` fp32.
  void* zero_points = nullptr;  // int16, or with `free_range` fp32.
  Strided<float, 4> dequantized;
};
struct PaceDequantize : PacePlain {};
// `dequantized` may be null.
struct PaceQuantize : PacePlain {
  Strided<const float, 4> states;
};

// Why these arguments cannot run on the current device, or null if they can.
const char* why_unsupported(const PacePack& arguments);
const char* why_unsupported(const PaceUnpack& arguments);
const char* why_unsupported(const PaceQuantize& arguments);
const char* why_unsupported(const PaceDequantize& arguments);

// These return cudaErrorInvalidValue for arguments that are unsupported.
cudaError_t launch(const PacePack& arguments, cudaStream_t stream);
cudaError_t launch(const PaceUnpack& arguments, cudaStream_t stream);
cudaError_t launch(const PaceQuantize& arguments, cudaStream_t stream);
cudaError_t launch(const PaceDequantize& arguments, cudaStream_t stream);

}  // namespace assay::gpu
