// Our kernels, offered to the checker through the same header as anyone's.
#include "assay/gpu/delta/plugin.h"

#include <array>

#include "assay/gpu/delta/backward.h"
#include "assay/gpu/delta/decode.h"
#include "assay/gpu/delta/prefill.h"
#include "assay/gpu/stream/binding.h"

namespace assay::gpu {

namespace {

void bind_sequences(const assay_call& call, DeltaSequences& a) {
  bind_inputs(call, a);
  bind(call, "initial_state", a.initial_state);
  a.workspace = call.workspace;
  a.workspace_size = call.workspace_bytes;
}

template <Splitting Cuts = Splitting::automatic, bool Precise = false>
DeltaPrefill prefill_of(const assay_call& call) {
  DeltaPrefill a;
  bind_sequences(call, a);
  bind(call, "o", a.o);
  bind(call, "final_state", a.final_state);
  a.splitting = Cuts;
  a.precise = Precise;
  a.raw = raw_gates_of(call);
  return a;
}

template <Splitting Cuts = Splitting::automatic>
DeltaBackward backward_of(const assay_call& call) {
  DeltaBackward a;
  a.splitting = Cuts;
  bind_sequences(call, a);
  bind(call, "d_o", a.d_o);
  bind(call, "d_final_state", a.d_final_state);
  bind(call, "d_q", a.d_q);
  bind(call, "d_k", a.d_k);
  bind(call, "d_v", a.d_v);
  bind(call, "d_beta", a.d_beta);
  bind(call, "d_g", a.d_g);
  bind(call, "d_initial_state", a.d_initial_state);
  return a;
}

DeltaDecode decode_of(const assay_call& call) {
  const auto find = [&](const char* name) { return assay_find_tensor(&call, name); };
  DeltaDecode a;
  bind_inputs(call, a);
  bind(call, "o", a.o);
  bind(call, "pool", a.pool);
  a.pool_type = float_type(*find("pool"));
  a.pool_slots = find("pool")->shape[0];
  bind(call, "initial_state", a.initial_state);
  a.sequences = a.pool_slots;
  if (const assay_tensor* slots = find("slots")) {
    a.sequences = slots->shape[0];
    a.slots = slots->data;
    a.slots_type = index_type(*slots);
  }
  if (const assay_tensor* fresh = find("fresh")) a.fresh = static_cast<const bool*>(fresh->data);
  if (const assay_tensor* token_slots = find("token_slots")) {
    a.token_slots = token_slots->data;
    a.token_slots_type = index_type(*token_slots);
  }
  a.raw = raw_gates_of(call);
  return a;
}

}  // namespace

std::span<const assay_kernel> delta_kernels() {
  // Those with the Hopper kernels' types and sizes are still `launch`. Views that TMA
  // cannot read then show that the fallback works.
#define ASSAY_DECLARE(op, precision, promises, domain)                \
  R"({"op": ")" op R"(", "device": "cuda", "precision": ")" precision \
  R"(", "promises": ["deterministic", "graph")" promises R"(], "domain": {)" domain "}}"
#define ASSAY_INVARIANT R"(, "batch-invariant")"
#define ASSAY_ANY R"("key_dim": {"max": 256}, "value_dim": {"max": 256})"
#define ASSAY_HOPPER                                                                \
  R"("dtype": ["bf16", "fp16"], "key_dim": [64, 128, 256], "updates": {"max": 4},)" \
  R"( "value_dim": {"multiple_of": 64, "max": 256})"
  constexpr const char* kTuned = ASSAY_DECLARE("delta.prefill", "tensor-core", "", ASSAY_HOPPER);
  constexpr const char* kTunedBackward =
      ASSAY_DECLARE("delta.backward", "tensor-core", "", ASSAY_HOPPER);
  static constexpr std::array kKernels{
      offer<prefill_of<>>("delta-prefill", kTuned),
      offer<prefill_of<Splitting::never>>(
          "delta-prefill-invariant", ASSAY_DECLARE("delta.prefill", "tensor-core", ASSAY_INVARIANT,
                                                   ASSAY_HOPPER R"(, "raw_gates": [false, true])")),
      offer<prefill_of<Splitting::eager>>("delta-prefill-eager-split", kTuned),
      offer<prefill_of<Splitting::never, true>>(
          "delta-prefill-precise",
          ASSAY_DECLARE("delta.prefill", "split", ASSAY_INVARIANT, ASSAY_HOPPER)),
      offer<prefill_of<>, DeltaKernel::portable>(
          "delta-prefill-portable",
          ASSAY_DECLARE("delta.prefill", "fp32", ASSAY_INVARIANT, ASSAY_ANY)),
      offer<backward_of<>>("delta-backward", kTunedBackward),
      offer<backward_of<Splitting::never>>(
          "delta-backward-invariant",
          ASSAY_DECLARE("delta.backward", "tensor-core", ASSAY_INVARIANT, ASSAY_HOPPER)),
      offer<backward_of<Splitting::eager>>("delta-backward-eager-split", kTunedBackward),
      offer<backward_of<>, DeltaKernel::portable>(
          "delta-backward-portable",
          ASSAY_DECLARE("delta.backward", "fp32", ASSAY_INVARIANT, ASSAY_ANY)),
      offer<decode_of>("delta-decode",
                       ASSAY_DECLARE("delta.decode", "fp32", ASSAY_INVARIANT, ASSAY_ANY))};
  return kKernels;
}

}  // namespace assay::gpu
