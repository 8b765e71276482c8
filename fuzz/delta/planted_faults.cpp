#include "assay/fuzz/delta/planted_faults.h"

#include <array>

namespace assay::fuzz {

std::span<const PlantedFault> planted_faults() {
  static constexpr auto kFaults = std::to_array<PlantedFault>({
      {Fault::offset_wraps, "offset-wraps", "offsets into v are 32 bits wide"},
      {Fault::grid_limit, "grid-limit", "blocks past the 65,535th never run"},
      {Fault::contiguous_gates, "contiguous-gates", "g's strides are ignored"},
      {Fault::transposed_state, "transposed-state", "a square initial state is read transposed"},
      {Fault::tiled_heads, "tiled-heads", "value head h reads key head h % H"},
      {Fault::query_not_normalised, "query-not-normalised", "l2norm is applied to k alone"},
      {Fault::scale_ignored, "scale-ignored", "the scale is always the default"},
      {Fault::chunk_decay_early, "chunk-decay-early", "a chunk's decay is read two rows early"},
      {Fault::padded_last_gate, "padded-last-gate",
       "a short chunk's decay is read from zero padding"},
      {Fault::empty_loses_state, "empty-loses-state", "an empty sequence returns a zero state"},
      {Fault::masked_by_zero, "masked-by-zero",
       "the next sequence's first row is masked by a factor of 0"},
      {Fault::lone_sequence_drops_state, "lone-sequence-drops-state",
       "a packed batch of one ignores the initial state"},
      {Fault::short_call_drops_state, "short-call-drops-state",
       "a sequence shorter than a chunk ignores the initial state"},
      {Fault::gates_cached, "gates-cached", "the gates are cached by their address"},
      {Fault::factored_decay, "factored-decay", "the decay is exp(G_i) times exp(-G_j)"},
      {Fault::zero_values_skipped, "zero-values-skipped",
       "a chunk whose values are all 0 is skipped"},
      {Fault::series_inverse, "series-inverse", "the triangular inverse is a power series"},
      {Fault::epsilon_on_mean, "epsilon-on-mean", "epsilon is added to the mean of squares"},
      {Fault::narrow_decay, "narrow-decay", "the decay passes through bf16"},
      {Fault::narrow_state, "narrow-state", "the state passes through bf16 between chunks"},
      {Fault::anchored_on_last_row, "anchored-on-last-row",
       "gate sums are taken from the chunk's last row"},
      {Fault::last_row_unwritten, "last-row-unwritten", "a last chunk of one row is not stored"},
      {Fault::writes_past_end, "writes-past-end", "a short chunk stores one element too many"},
      {Fault::scales_query_in_place, "scales-query-in-place",
       "the scale is folded into the caller's q"},
      {Fault::order_varies, "order-varies", "the order of sums changes from call to call"},
      {Fault::chunk_follows_batch, "chunk-follows-batch", "the chunk size depends on the batch"},
      {Fault::gate_per_update, "gate-per-update", "the gate acts before every update"},
      {Fault::updates_reversed, "updates-reversed", "a token's updates run last to first"},
      {Fault::first_update_read, "first-update-read", "the query reads after the first update"},
      {Fault::beta_clamped, "beta-clamped", "beta is clamped to 1"},
  });
  return kFaults;
}

assay_kernel emulated_kernel(const char* name, Emulation& emulation) {
  assay_kernel kernel{};
  kernel.name = name;
  kernel.declaration = R"({"op": "delta.prefill", "precision": "tensor-core",
                           "promises": ["deterministic", "batch-invariant"]})";
  kernel.run = run_emulation;
  kernel.context = &emulation;
  return kernel;
}

}  // namespace assay::fuzz
