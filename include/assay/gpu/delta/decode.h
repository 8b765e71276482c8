// delta.decode on the GPU: one kernel in fp32, for sm_80 and later. It needs no workspace.
#pragma once

#include "assay/gpu/stream/inputs.h"

namespace assay::gpu {

// No two sequences may name the same slot. One outside the pool is taken for −1.
struct DeltaDecode : DeltaInputs {
  Strided<void, 4> pool;                  // [pool_slots, HV, K, V]
  FloatType pool_type = FloatType::fp32;  // Or bf16.
  int64_t pool_slots = 0;

  // [N]. −1 is padding: its output is 0. Null, with `initial_state`: sequence i has slot i.
  const void* slots = nullptr;
  const bool* fresh = nullptr;        // [N]. Null: none starts from zero.
  const void* token_slots = nullptr;  // [T]. Null: the last state goes to `slots`. −1: not stored.
  IndexType slots_type = IndexType::int32;
  IndexType token_slots_type = IndexType::int32;

  RawGates raw;
  Strided<void, 3> o;  // [T, HV, V]
  // Not null: the states are read here, with the pool's slots and type, and stay as they are.
  Strided<const void, 4> initial_state;
};

// Why these arguments cannot run on the current device, or null if they can.
const char* why_unsupported(const DeltaDecode& arguments);
// Returns cudaErrorInvalidValue for arguments that are unsupported.
cudaError_t launch(const DeltaDecode& arguments, cudaStream_t stream);

}  // namespace assay::gpu
