#include "assay/fuzz/delta/planted_faults.h"

#include <array>

namespace assay::fuzz {

namespace {

constexpr auto kFaults = std::to_array<PlantedFault>({
    {Fault::offset_wraps, "limits", "offset-wraps", "offsets into v are 32 bits wide"},
    {Fault::grid_limit, "limits", "grid-limit", "blocks past the 65,535th never run"},
    {Fault::contiguous_gates, "strides", "contiguous-gates", "g's strides are ignored", "strides"},
    {Fault::adjacent_state_rows, "strides", "adjacent-state-rows",
     "a state's rows are taken to be adjacent", "strides"},
    {Fault::transposed_state, "transposition", "transposed-state",
     "a square initial state is read transposed"},
    {Fault::transposed_final_state, "transposition", "transposed-final-state",
     "a square final state is stored transposed"},
    {Fault::tiled_heads, "heads", "tiled-heads", "value head h reads key head h % H", "groups"},
    {Fault::group_as_shift, "heads", "group-as-shift", "the division by the group size is a shift",
     "groups"},
    {Fault::query_not_normalised, "conventions", "query-not-normalised",
     "l2norm is applied to k alone", "l2norm"},
    {Fault::l2norm_ignored, "conventions", "l2norm-ignored", "l2norm is accepted and ignored",
     "l2norm"},
    {Fault::scale_ignored, "conventions", "scale-ignored", "the scale is always the default",
     "scale"},
    {Fault::linear_gate, "conventions", "linear-gate", "the log gate is read as the decay itself"},
    {Fault::chunk_decay_early, "carry", "chunk-decay-early",
     "a chunk's decay is read two rows early", "chunks"},
    {Fault::writes_decay_early, "carry", "writes-decay-early",
     "a write enters the state decayed by its own gate too", "chunks"},
    {Fault::piece_repeats_gate, "carry", "piece-repeats-gate",
     "each piece of 1,024 rows repeats the gate before it", "chunks"},
    {Fault::padded_last_gate, "tails", "padded-last-gate",
     "a short chunk's decay is read from zero padding", "chunks"},
    {Fault::lone_row_not_carried, "tails", "lone-row-not-carried",
     "a last chunk of one row never reaches the state", "chunks"},
    {Fault::empty_loses_state, "empty", "empty-loses-state",
     "an empty sequence returns a zero state", "empty"},
    {Fault::trailing_empty_skipped, "empty", "trailing-empty-skipped",
     "an empty sequence at the end gets no block", "empty"},
    {Fault::masked_by_zero, "leaks", "masked-by-zero",
     "the next sequence's first row is masked by a factor of 0", "packed"},
    {Fault::neighbours_gate, "leaks", "neighbours-gate",
     "at an unaligned start, the gate sum begins a token early", "packed"},
    {Fault::chunk_follows_batch, "leaks", "chunk-follows-batch",
     "the chunk size depends on the batch", "promises"},
    {Fault::lone_sequence_drops_state, "continuation", "lone-sequence-drops-state",
     "a packed batch of one ignores the initial state", "packed"},
    {Fault::short_call_drops_state, "continuation", "short-call-drops-state",
     "a sequence shorter than a chunk ignores the initial state", "chunks"},
    {Fault::gates_cached, "hidden-state", "gates-cached", "the gates are cached by their address"},
    {Fault::offsets_cached, "hidden-state", "offsets-cached", "cu_seqlens is cached by its address",
     "packed"},
    {Fault::factored_decay, "gate-extremes", "factored-decay",
     "the decay is exp(G_i) times exp(-G_j)", "chunks"},
    {Fault::masked_by_gate_sums, "gate-extremes", "masked-by-gate-sums",
     "the causal mask compares gate sums, which tie where g = 0", "chunks"},
    {Fault::zero_values_skipped, "gate-extremes", "zero-values-skipped",
     "a chunk whose values are all 0 is skipped", "chunks"},
    {Fault::series_inverse, "inverse", "series-inverse", "the triangular inverse is a power series",
     "chunks"},
    {Fault::block_series_inverse, "inverse", "block-series-inverse",
     "blocks of 16 rows are inverted by a power series", "chunks"},
    {Fault::epsilon_on_mean, "epsilon", "epsilon-on-mean",
     "epsilon is added to the mean of squares", "l2norm"},
    {Fault::clamped_norm, "epsilon", "clamped-norm",
     "the norm is clamped, and has no epsilon under the root", "l2norm"},
    {Fault::narrow_decay, "narrowing", "narrow-decay", "the decay passes through bf16", "16-bit"},
    {Fault::narrow_state, "narrowing", "narrow-state",
     "the state passes through bf16 between chunks", "16-bit"},
    {Fault::anchored_on_last_row, "sees-future", "anchored-on-last-row",
     "gate sums are taken from the chunk's last row", "chunks"},
    {Fault::chunk_wide_scale, "sees-future", "chunk-wide-scale",
     "an operand is scaled by the chunk's largest value", "16-bit"},
    {Fault::last_row_unwritten, "memory", "last-row-unwritten",
     "a last chunk of one row is not stored", "chunks"},
    {Fault::writes_past_end, "memory", "writes-past-end",
     "a short chunk stores one element too many", "chunks"},
    {Fault::scales_query_in_place, "memory", "scales-query-in-place",
     "the scale is folded into the caller's q"},
    {Fault::order_varies, "memory", "order-varies", "the order of sums changes from call to call",
     "promises"},
    {Fault::gate_per_update, "paper", "gate-per-update", "the gate acts before every update",
     "updates"},
    {Fault::updates_reversed, "paper", "updates-reversed", "a token's updates run last to first",
     "updates"},
    {Fault::updates_added, "paper", "updates-added", "a token's updates do not see each other",
     "updates"},
    {Fault::first_update_read, "paper", "first-update-read",
     "the query reads after the first update", "updates"},
    {Fault::beta_clamped, "paper", "beta-clamped", "beta is clamped to 1"},
});

}  // namespace

std::span<const PlantedFault> planted_faults() { return kFaults; }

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
