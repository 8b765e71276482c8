// delta.prefill on the GPU. docs/delta.md defines the operation.
//
// The caller owns all memory and the stream. A launch allocates nothing, never waits for the
// device, and can be captured in a graph. Results are the same from run to run.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "assay/gpu/arguments.h"

namespace assay::gpu {

// Whether the Hopper kernel may cut a sequence into pieces that run side by side. No history is
// dropped, but the rounding then depends on the rest of the batch and on the card.
enum class Splitting : uint8_t {
  automatic,  // Where that is faster.
  never,      // Batch-invariant: a sequence gives the same bits in any batch.
  eager,      // Wherever the workspace has room. For testing.
};

struct DeltaPrefill {
  int64_t tokens = 0;     // T, in all sequences together.
  int64_t sequences = 1;  // N
  int updates = 1;        // n, for each token.
  int key_heads = 0;      // H
  int value_heads = 0;    // HV, a multiple of H.
  int key_dim = 0;        // K
  int value_dim = 0;      // V

  FloatType type = FloatType::bf16;       // Of q, k, v and o.
  FloatType beta_type = FloatType::fp32;  // fp32, or `type`.
  IndexType index_type = IndexType::int32;

  Strided<const void, 3> q;               // [T, H, K]
  Strided<const void, 3> k;               // [T·n, H, K]
  Strided<const void, 3> v;               // [T·n, HV, V]
  Strided<const void, 2> beta;            // [T·n, HV]
  Strided<const float, 2> g;              // [T, HV]. Null: no decay.
  Strided<const float, 4> initial_state;  // [N, HV, K, V]. Null: zeros.
  // [N + 1]. Null: N sequences of T / N tokens. A launch cannot check these, but clamps them to
  // [0, T], so that wrong ones touch nothing outside the tensors.
  const void* cu_seqlens = nullptr;
  Strided<void, 3> o;             // [T, HV, V]
  Strided<float, 4> final_state;  // [N, HV, K, V]. Null: not wanted. May be `initial_state`.

  float scale = 0;  // Usually 1/√K.
  bool l2norm = false;
  Splitting splitting = Splitting::automatic;

  // At least workspace_bytes(*this), aligned to 256, holding anything.
  void* workspace = nullptr;
  size_t workspace_size = 0;
};

enum class DeltaKernel : uint8_t {
  best,      // `hopper` where it can run, else `portable`.
  portable,  // fp32, token by token. sm_80 and later; K and V up to 256.
  hopper,    // Tensor cores, a chunk at a time.
};

// Why this kernel cannot run these arguments on the current device, or null if it can.
const char* why_unsupported(const DeltaPrefill& arguments, DeltaKernel kernel = DeltaKernel::best);
size_t workspace_bytes(const DeltaPrefill& arguments, DeltaKernel kernel = DeltaKernel::best);
// Returns cudaErrorInvalidValue for arguments that are unsupported, or too small a workspace.
cudaError_t launch(const DeltaPrefill& arguments, cudaStream_t stream,
                   DeltaKernel kernel = DeltaKernel::best);

}  // namespace assay::gpu
