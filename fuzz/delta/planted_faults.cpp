#include "assay/fuzz/delta/planted_faults.h"

#include <fmt/core.h>

#include <algorithm>

namespace assay::fuzz {
namespace {

// A fault that is planted in delta.prefill too.
PlantedFault as_in_prefill(Fault fault) {
  return *std::ranges::find(emulated_prefill().faults, fault, &PlantedFault::fault);
}

std::vector<PlantedFault> with_shared(std::vector<PlantedFault> faults,
                                      const std::vector<Fault>& shared) {
  for (const Fault fault : shared) faults.push_back(as_in_prefill(fault));
  std::ranges::stable_sort(
      faults, {}, [](const PlantedFault& planted) { return std::string_view(planted.kind); });
  return faults;
}

}  // namespace

const EmulatedOperation& emulated_backward() {
  static const EmulatedOperation operation{
      "delta.backward", "backward-", emulate_backward, PrecisionClass::tensor_core,
      with_shared({{Fault::upstream_of_first_token, "upstream", "first-upstream",
                    "every token of a chunk gets the d_o of its first"},
                   {Fault::final_gradient_ignored, "upstream", "final-gradient-ignored",
                    "d_final_state is accepted and ignored"},
                   {Fault::zero_upstream_skipped, "upstream", "zero-upstream-skipped",
                    "a chunk whose d_o is all 0 passes the state's gradient on as it came"},
                   {Fault::upstream_through_fp16, "narrowing", "upstream-in-fp16",
                    "d_o passes through fp16"},
                   {Fault::narrow_state_gradient, "narrowing", "narrow-gradient",
                    "the state's gradient passes through bf16 between chunks"},
                   {Fault::chunk_wide_upstream_scale, "leaks", "chunk-wide-scale",
                    "an operand is scaled by the chunk's largest d_o"},
                   {Fault::gradient_decay_early, "carry", "decay-early",
                    "the decay of the state's gradient is read a row early"},
                   {Fault::gate_sum_not_closed, "carry", "gate-sum-not-closed",
                    "past the first chunk, d_g lacks what the state carries through"},
                   {Fault::group_overwritten, "heads", "group-overwritten",
                    "d_k is that of a key head's last value head alone"},
                   {Fault::norm_not_projected, "conventions", "norm-not-projected",
                    "the norm is differentiated as a constant factor"},
                   {Fault::gate_gradient_of_last_update, "paper", "gate-of-last-update",
                    "d_g is read at a token's last update"},
                   {Fault::beta_gradient_divided, "paper", "beta-divided",
                    "d_beta is found by dividing by beta, clamped away from 0"}},
                  {Fault::offset_wraps, Fault::grid_limit, Fault::tiled_heads, Fault::scale_ignored,
                   Fault::chunk_follows_batch, Fault::lone_sequence_drops_state,
                   Fault::short_call_drops_state, Fault::gates_cached, Fault::offsets_cached,
                   Fault::last_row_unwritten, Fault::order_varies})};
  return operation;
}

const EmulatedOperation& emulated_decode() {
  static const EmulatedOperation operation{
      "delta.decode", "decode-", emulate_decode, PrecisionClass::fp32,
      with_shared(
          {{Fault::padding_on_slot_zero, "slots", "padding-on-slot-zero",
            "padding is clamped onto slot 0"},
           {Fault::padded_output_unwritten, "slots", "padding-unwritten",
            "the output of padding is left as it was"},
           {Fault::fresh_ignored, "slots", "fresh-ignored", "a recycled slot is not cleared"},
           {Fault::fresh_by_factor, "slots", "fresh-by-factor",
            "a recycled slot is cleared by a factor of 0"},
           {Fault::slot_is_sequence, "slots", "slot-is-sequence",
            "the sequence's number is taken for its slot"},
           {Fault::slot_offset_wraps, "limits", "slot-offset-wraps",
            "the offset of a slot is 32 bits wide"},
           {Fault::contiguous_slots, "strides", "contiguous-slots",
            "the pool's slot stride is ignored"},
           {Fault::stores_before_token, "rollback", "stores-before-token",
            "a token's slot gets the state before it"},
           {Fault::speculation_overwrites_start, "rollback", "overwrites-start",
            "with token_slots, the last state also goes to the starting slot"},
           {Fault::bias_after_softplus, "raw-gates", "bias-after-softplus",
            "dt_bias multiplies the step, as it nearly does for small ones"},
           {Fault::softplus_overflows, "raw-gates", "softplus-overflows",
            "softplus has no threshold"},
           {Fault::double_beta_ignored, "raw-gates", "double-beta-ignored",
            "double_beta is accepted and ignored"},
           {Fault::narrow_beta, "narrowing", "narrow-beta", "beta passes through bf16"},
           {Fault::pool_type_between_tokens, "narrowing", "rounds-each-token",
            "with a bf16 pool, the state is rounded after every token"},
           {Fault::tuning_repeats_update, "hidden-state", "tuning-repeats",
            "the first call runs twice, as under an autotuner"},
           {Fault::gate_of_first_token, "paper", "gate-of-first-token",
            "every token has the gate of its sequence's first"},
           {Fault::chunk_follows_batch, "memory", "order-follows-batch",
            "the order of sums depends on the batch"},
           {Fault::short_call_drops_state, "continuation", "one-token-drops-state",
            "the path for one token ignores the pool"}},
          {Fault::grid_limit, Fault::contiguous_gates, Fault::transposed_state,
           Fault::transposed_final_state, Fault::narrow_decay, Fault::gates_cached,
           Fault::gate_per_update, Fault::lone_sequence_drops_state, Fault::order_varies})};
  return operation;
}

EmulatedKernel::EmulatedKernel(const EmulatedOperation& operation, const std::string& name,
                               const Emulation& emulation)
    : name_(operation.prefix + name),
      declaration_(fmt::format(R"({{"op": "{}", "precision": "{}", "chunk_rows": {},
                                    "promises": ["deterministic", "batch-invariant"]}})",
                               operation.op, name_of(emulation.precision), emulation.chunk_rows)),
      emulation_(emulation) {
  functions_.name = name_.c_str();
  functions_.declaration = declaration_.c_str();
  functions_.run = operation.run;
  functions_.context = &emulation_;
}

}  // namespace assay::fuzz
