// Chunked kernels for the delta operations, emulated on the CPU. One fault can be planted in each.
#pragma once

#include <cstdint>
#include <vector>

#include "assay/core/plugin.h"
#include "assay/fuzz/small_matrix.h"
#include "assay/reference/precision.h"

namespace assay::fuzz {

// The files named *_faults.cpp say what each does.
enum class Fault : uint8_t {
  none,
  offset_wraps,
  grid_limit,
  contiguous_gates,
  adjacent_state_rows,
  transposed_state,
  transposed_final_state,
  tiled_heads,
  group_as_shift,
  query_not_normalised,
  scale_ignored,
  linear_gate,
  l2norm_ignored,
  chunk_decay_early,
  writes_decay_early,
  piece_repeats_gate,
  padded_last_gate,
  lone_row_not_carried,
  empty_loses_state,
  trailing_empty_skipped,
  masked_by_zero,
  neighbours_gate,
  lone_sequence_drops_state,
  short_call_drops_state,
  gates_cached,
  offsets_cached,
  factored_decay,
  masked_by_gate_sums,
  zero_values_skipped,
  series_inverse,
  block_series_inverse,
  epsilon_on_mean,
  clamped_norm,
  narrow_decay,
  narrow_state,
  anchored_on_last_row,
  chunk_wide_scale,
  last_row_unwritten,
  writes_past_end,
  scales_query_in_place,
  order_varies,
  chunk_follows_batch,
  gate_per_update,
  updates_reversed,
  updates_added,
  first_update_read,
  beta_clamped,

  upstream_of_first_token,
  final_gradient_ignored,
  zero_upstream_skipped,
  upstream_through_fp16,
  chunk_wide_upstream_scale,
  gradient_decay_early,
  gate_sum_not_closed,
  narrow_state_gradient,
  group_overwritten,
  norm_not_projected,
  gate_gradient_of_last_update,
  beta_gradient_divided,

  padding_on_slot_zero,
  padded_output_unwritten,
  fresh_ignored,
  fresh_by_factor,
  slot_is_sequence,
  slot_offset_wraps,
  contiguous_slots,
  stores_before_token,
  speculation_overwrites_start,
  bias_after_softplus,
  softplus_overflows,
  double_beta_ignored,
  narrow_beta,
  pool_type_between_tokens,
  tuning_repeats_update,
  gate_of_first_token,
};

// How a chunk's corrections U are found. T inverts the chunk's triangular system.
enum class Form : uint8_t {
  direct,        // U = T β (V − K S)
  wy,            // U = T β V − (T β K) S
  substitution,  // Row by row, with no inverse.
};

struct Emulation {
  bool has(Fault planted) const { return fault == planted; }

  Fault fault = Fault::none;
  int64_t chunk_rows = 64;
  Form form = Form::direct;
  Order order = Order::forwards;
  PrecisionClass precision = PrecisionClass::tensor_core;

  // What a faulty kernel keeps between calls.
  int64_t calls = 0;
  const void* cached_address = nullptr;
  std::vector<float> cached_gates{};
  std::vector<int64_t> cached_offsets{};
};

// For assay_kernel::run. The context is an Emulation.
assay_status emulate_prefill(void* context, const assay_call* call);
assay_status emulate_backward(void* context, const assay_call* call);
assay_status emulate_decode(void* context, const assay_call* call);

}  // namespace assay::fuzz
