// A tensor-core kernel for delta.prefill, emulated on the CPU, into which one fault can be planted.
#pragma once

#include <cstdint>
#include <vector>

#include "assay/core/plugin.h"

namespace assay::fuzz {

// planted_faults.cpp says what each does.
enum class Fault : uint8_t {
  none,
  offset_wraps,
  grid_limit,
  contiguous_gates,
  transposed_state,
  tiled_heads,
  query_not_normalised,
  scale_ignored,
  chunk_decay_early,
  padded_last_gate,
  empty_loses_state,
  masked_by_zero,
  lone_sequence_drops_state,
  short_call_drops_state,
  gates_cached,
  factored_decay,
  zero_values_skipped,
  series_inverse,
  epsilon_on_mean,
  narrow_decay,
  narrow_state,
  anchored_on_last_row,
  last_row_unwritten,
  writes_past_end,
  scales_query_in_place,
  order_varies,
  chunk_follows_batch,
  gate_per_update,
  updates_reversed,
  first_update_read,
  beta_clamped,
};

struct Emulation {
  bool has(Fault planted) const { return fault == planted; }

  Fault fault = Fault::none;
  int64_t chunk_rows = 64;
  bool sums_backwards = false;

  // What a faulty kernel keeps between calls.
  int64_t calls = 0;
  const void* cached_address = nullptr;
  std::vector<float> cached_gates{};
};

// For assay_kernel::run. The context is an Emulation.
assay_status run_emulation(void* context, const assay_call* call);

}  // namespace assay::fuzz
