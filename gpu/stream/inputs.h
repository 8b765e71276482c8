// The stream of tokens that the delta rule's kernels and PACE's take. docs/delta.md defines the
// operations.
//
// The caller owns all memory and the stream. A launch allocates nothing, never waits for the
// device, and can be captured in a graph. Results are the same from run to run.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "assay/gpu/arguments.h"

namespace assay::gpu {

struct DeltaInputs {
  int64_t tokens = 0;     // T, in all sequences together.
  int64_t sequences = 1;  // N
  int updates = 1;        // n, for each token.
  int key_heads = 0;      // H
  int value_heads = 0;    // HV, a multiple of H.
  int key_dim = 0;        // K
  int value_dim = 0;      // V

  FloatType type = FloatType::bf16;         // Of q, k, v and o.
  FloatType beta_type = FloatType::fp32;    // fp32, or `type`.
  IndexType index_type = IndexType::int32;  // Of cu_seqlens.

  Strided<const void, 3> q;     // [T, H, K]
  Strided<const void, 3> k;     // [T·n, H, K]
  Strided<const void, 3> v;     // [T·n, HV, V]
  Strided<const void, 2> beta;  // [T·n, HV]
  Strided<const float, 2> g;    // [T, HV]. Null: no decay.
  // [N + 1]. Null: N sequences of T / N tokens. A launch cannot check these, but clamps them to
  // [0, T], so that wrong ones touch nothing outside the tensors.
  const void* cu_seqlens = nullptr;

  float scale = 0;  // Usually 1/√K.
  bool l2norm = false;
};

// g = −exp(A_log) · softplus(a + dt_bias), and β = largest_beta · σ(b). `beta` then holds b.
struct RawGates {
  Strided<const void, 2> a;       // [T, HV]. Null: the gates are not raw.
  const float* a_log = nullptr;   // [HV]
  const void* dt_bias = nullptr;  // [HV]
  FloatType a_type = FloatType::fp32;
  FloatType dt_bias_type = FloatType::fp32;
  float largest_beta = 1;
  bool keeps_beta = false;  // `beta` holds β even so.
};

// Whether the Hopper kernels may cut a sequence into pieces that run side by side. The rounding
// then depends on the rest of the batch and on the card. History is dropped only where the gates
// and the updates together have shrunk it by 2⁻³⁰ or more, which is below fp32's rounding.
enum class Splitting : uint8_t {
  automatic,  // Where that is faster.
  never,      // Batch-invariant: a sequence gives the same bits in any batch.
  eager,      // Wherever the workspace has room. For testing.
};

// What the operations on whole sequences add.
struct DeltaSequences : DeltaInputs {
  Strided<const float, 4> initial_state;  // [N, HV, K, V]. Null: zeros.
  Splitting splitting = Splitting::automatic;

  // At least workspace_bytes(arguments), aligned to 256, holding anything.
  void* workspace = nullptr;
  size_t workspace_size = 0;
};

enum class DeltaKernel : uint8_t {
  best,      // `hopper` where it can run, else `portable`.
  portable,  // fp32, token by token. sm_80 and later; K and V up to 256.
  hopper,    // Tensor cores, a chunk at a time.
};

}  // namespace assay::gpu
