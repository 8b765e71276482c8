#include "assay/fuzz/pace/pool_faults.h"

#include "assay/fuzz/pace/storage_faults.h"

namespace assay::pace::planted {
namespace {

using namespace cpu;

// For faults under which two sequences may write one slot.
struct OneAtATime : PoolKernel {
  using PoolKernel::PoolKernel;
  void for_each(int64_t count, const std::function<void(int64_t)>& work) const override {
    for (int64_t index = 0; index < count; ++index) work(index);
  }
};

struct PaddingOnSlotZero : OneAtATime {
  using OneAtATime::OneAtATime;
  std::optional<Bytes> slot_of(int64_t sequence) const override {
    return PoolKernel::slot_of(sequence).value_or(row_of(*pool, 0));
  }
};

struct SlotIsSequence : PoolKernel {
  using PoolKernel::PoolKernel;
  std::optional<Bytes> slot_of(int64_t sequence) const override {
    return PoolKernel::slot_of(sequence) ? std::optional(row_of(*pool, sequence)) : std::nullopt;
  }
};

struct TokenOffsetWraps : PoolKernel {
  using PoolKernel::PoolKernel;
  Token read_token(int64_t index, int64_t head) const override {
    Token token = PoolKernel::read_token(index, head);
    for (int64_t i = 0; i < format.value_dim; ++i)
      token.v[i] = static_cast<float>(v.load(static_cast<int32_t>(v.offset(index, head, i))));
    return token;
  }
};

struct ContiguousBeta : PoolKernel {
  using PoolKernel::PoolKernel;
  Token read_token(int64_t index, int64_t head) const override {
    Token token = PoolKernel::read_token(index, head);
    token.beta = static_cast<float>(beta.load(index * format.heads + head));
    return token;
  }
};

struct TiledHeads : PoolKernel {
  using PoolKernel::PoolKernel;
  int64_t key_head(int64_t head) const override { return head % format.key_heads; }
};

struct GroupAsShift : PoolKernel {
  using PoolKernel::PoolKernel;
  int64_t key_head(int64_t head) const override {
    const int64_t shift = format.heads / format.key_heads / 2;
    return std::min(head >> std::min<int64_t>(shift, 2), format.key_heads - 1);
  }
};

struct NormIgnored : PoolKernel {
  explicit NormIgnored(const assay_call& call) : PoolKernel(call) { l2norm = false; }
};

struct ScaleIgnored : PoolKernel {
  explicit ScaleIgnored(const assay_call& call) : PoolKernel(call) {
    scale = static_cast<float>(1 / std::sqrt(format.key_dim));
  }
};

struct EpsilonOnMean : PoolKernel {
  using PoolKernel::PoolKernel;
  Floats normalised(Floats x) const override {
    return l2norm ? times(x, 1 / std::sqrt(dot(x, x) + 1e-6F * static_cast<float>(x.size()))) : x;
  }
};

struct EpsilonAsClamp : PoolKernel {
  using PoolKernel::PoolKernel;
  Floats normalised(Floats x) const override {
    return l2norm ? times(x, 1 / std::max(std::sqrt(dot(x, x)), 1e-6F)) : x;
  }
};

struct FactoredDecay : PoolKernel {
  using PoolKernel::PoolKernel;
  float weight(const Record& record, const Entry& entry) const override {
    return decay(record.gate()) * decay(-entry.gate);
  }
};

struct WeakDecaySkipped : PoolKernel {
  using PoolKernel::PoolKernel;
  float decay(float log_gate) const override {
    return log_gate > -0.1F ? 1 : PoolKernel::decay(log_gate);
  }
};

struct NarrowDecay : PoolKernel {
  using PoolKernel::PoolKernel;
  float decay(float log_gate) const override { return round_to_bf16(PoolKernel::decay(log_gate)); }
};

struct NarrowScale : PoolKernel {
  using PoolKernel::PoolKernel;
  float kept_scale(float exact) const override {
    return PoolKernel::kept_scale(round_to_bf16(exact));
  }
};

struct StaleEntriesMasked : PoolKernel {
  using PoolKernel::PoolKernel;
  Record read_record(Bytes slot, int64_t head) const override {
    Record record = PoolKernel::read_record(slot, head);
    for (int64_t i = std::ssize(record.entries); i < format.period; ++i)
      record.state.grids.front().scale += 0 * read_entry(slot, head, i).value.values().front();
    return record;
  }
};

struct EntriesUndecayed : PoolKernel {
  using PoolKernel::PoolKernel;
  float weight(const Record& /*record*/, const Entry& /*entry*/) const override { return 1; }
};

template <auto Step>
assay_status tuning_repeats(void* context, const assay_call* call) {
  if (static_cast<Memory*>(context)->calls++ == 0) run<PoolKernel, Step>(context, call);
  return run<PoolKernel, Step>(context, call);
}

template <auto Step>
assay_status order_varies(void* context, const assay_call* call) {
  const bool is_other = static_cast<Memory*>(context)->calls++ % 3 == 1;
  return (is_other ? run<Backwards, Step> : run<PoolKernel, Step>)(context, call);
}

template <auto Step>
assay_status order_follows_batch(void* context, const assay_call* call) {
  const bool is_alone = StridedView(*call, "slots").extent(0) == 1;
  return (is_alone ? run<Backwards, Step> : run<PoolKernel, Step>)(context, call);
}

template <auto Step>
assay_status slots_cached(void* context, const assay_call* call) {
  Memory& memory = *static_cast<Memory*>(context);
  std::vector<assay_tensor> tensors(call->tensors, call->tensors + call->tensor_count);
  assay_tensor& slots = tensors[assay_find_tensor(call, "slots") - call->tensors];
  const std::span given(static_cast<const std::byte*>(slots.data),
                        slots.shape[0] * size_of(static_cast<DType>(slots.dtype)));
  if (memory.address != slots.data || memory.bytes.size() != given.size())
    memory = {.address = slots.data, .bytes = {given.begin(), given.end()}};
  slots.data = memory.bytes.data();
  assay_call changed = *call;
  changed.tensors = tensors.data();
  return run<PoolKernel, Step>(context, &changed);
}

template <auto Op>
std::vector<Fault> shared_faults() {
  using Base = PoolKernel;
  return {
      {"slots", "padding-on-slot-zero", "padding is clamped onto slot 0",
       run<PaddingOnSlotZero, Op>},
      {"slots", "slot-is-sequence", "a sequence's index is taken for its slot",
       run<SlotIsSequence, Op>},
      {"limits", "slot-offset-wraps", "a slot's offset has 32 bits", run<RowOffsetWraps<Base>, Op>},
      {"limits", "token-offset-wraps", "an offset into v has 32 bits", run<TokenOffsetWraps, Op>},
      {"strides", "adjacent-slots", "the pool's strides are ignored", run<AdjacentRows<Base>, Op>},
      {"strides", "contiguous-beta", "beta's strides are ignored", run<ContiguousBeta, Op>},
      {"heads", "tiled-heads", "value head h reads key head h % H", run<TiledHeads, Op>},
      {"heads", "group-as-shift", "a shift stands in for the division by HV / H",
       run<GroupAsShift, Op>},
      {"heads", "wide-heads-ignored", "every head is rounded to the narrow width",
       run<WideHeadsIgnored<Base>, Op>},
      {"conventions", "l2norm-ignored", "l2norm is accepted and ignored", run<NormIgnored, Op>},
      {"conventions", "scale-ignored", "scale is accepted and ignored", run<ScaleIgnored, Op>},
      {"conventions", "wrong-axis", "groups lie along the value axis, whatever axis says",
       run<WrongAxis<Base>, Op>},
      {"epsilon", "epsilon-on-mean", "ε is added to the mean of squares", run<EpsilonOnMean, Op>},
      {"epsilon", "epsilon-as-clamp", "the length is clamped at ε", run<EpsilonAsClamp, Op>},
      {"gate-extremes", "factored-decay", "an entry's decay is e^G · e^−G_i",
       run<FactoredDecay, Op>},
      {"gate-extremes", "weak-decay-skipped", "a decay of less than a step is left out",
       run<WeakDecaySkipped, Op>},
      {"narrowing", "narrow-decay", "a decay passes through bf16", run<NarrowDecay, Op>},
      {"narrowing", "narrow-scale", "a scale passes through bf16", run<NarrowScale, Op>},
      {"buffer", "stale-entries-masked", "entries that are not held are read, and multiplied by 0",
       run<StaleEntriesMasked, Op>},
      {"buffer", "entries-undecayed", "an entry never decays", run<EntriesUndecayed, Op>},
      {"quantizers", "empty-group", "an empty group has the scale 0, and its codes are 0/0",
       run<EmptyGroupDivides<Base>, Op>},
      {"quantizers", "normal-scales-only", "a subnormal scale is raised to a normal one",
       run<NormalScalesOnly<Base>, Op>},
      {"quantizers", "uncapped-scale", "a scale overflows fp16", run<UncappedScale<Base>, Op>},
      {"quantizers", "range-without-zero", "the affine range need not hold 0",
       run<RangeWithoutZero<Base>, Op>},
      {"quantizers", "truncates", "codes round toward zero", run<Truncates<Base>, Op>},
      {"packing", "swapped-nibbles", "a byte's first code is in its high half",
       run<SwappedNibbles<Base>, Op>},
      {"packing", "bias-one-less", "int4 codes are stored plus 7, not plus 8",
       run<BiasOneLess<Base>, Op>},
      {"hidden-state", "tuning-repeats", "the first call runs twice, as under an autotuner",
       tuning_repeats<Op>},
      {"hidden-state", "slots-cached", "slots is cached by its address", slots_cached<Op>},
      {"memory", "order-varies", "the order of sums changes from call to call", order_varies<Op>},
      {"memory", "order-follows-batch", "the order of sums depends on the batch",
       order_follows_batch<Op>}};
}

}  // namespace

std::vector<Fault> shared_prefill_faults() { return shared_faults<&PoolKernel::run_prefill>(); }
std::vector<Fault> shared_decode_faults() { return shared_faults<&PoolKernel::run_decode>(); }

}  // namespace assay::pace::planted
