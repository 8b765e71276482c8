#include <algorithm>
#include <cmath>

#include "assay/fuzz/pace/pool_faults.h"

namespace assay::pace::planted {
namespace {

using namespace cpu;

struct RoundsLate : PoolKernel {
  using PoolKernel::PoolKernel;
  int64_t next_rounding(int64_t begin, int64_t token) const override {
    return PoolKernel::next_rounding(begin, token) + 1;
  }
};

struct NeverRounds : PoolKernel {
  using PoolKernel::PoolKernel;
  Floats rounded(const Floats& state, int64_t /*head*/) const override { return state; }
};

struct RoundsOnce : PoolKernel {
  using PoolKernel::PoolKernel;
  int64_t next_rounding(int64_t begin, int64_t token) const override {
    return token == begin ? PoolKernel::next_rounding(begin, token) : boundaries.back();
  }
};

struct CountsFromBatch : PoolKernel {
  using PoolKernel::PoolKernel;
  int64_t next_rounding(int64_t /*begin*/, int64_t token) const override {
    return PoolKernel::next_rounding(0, token);
  }
};

struct IntervalIgnored : PoolKernel {
  explicit IntervalIgnored(const assay_call& call) : PoolKernel(call) { format.interval = 256; }
};

struct RoundsTheStart : PoolKernel {
  using PoolKernel::PoolKernel;
  Floats starting_state(int64_t sequence, int64_t head) const override {
    return rounded(PoolKernel::starting_state(sequence, head), head);
  }
};

struct BufferLeft : PoolKernel {
  using PoolKernel::PoolKernel;
  void write_held(Bytes /*row*/, int64_t /*head*/, int64_t /*held*/) const override {}
};

struct BufferIgnored : PoolKernel {
  using PoolKernel::PoolKernel;
  int64_t read_held(Bytes /*row*/, int64_t /*head*/) const override { return 0; }
};

struct FreshIgnored : PoolKernel {
  using PoolKernel::PoolKernel;
  bool is_fresh(int64_t /*sequence*/) const override { return false; }
};

struct FreshByFactor : FreshIgnored {
  using FreshIgnored::FreshIgnored;
  Floats starting_state(int64_t sequence, int64_t head) const override {
    return times(PoolKernel::starting_state(sequence, head), fresh && fresh(sequence) != 0 ? 0 : 1);
  }
};

struct EmptySkipped : PoolKernel {
  using PoolKernel::PoolKernel;
  std::optional<Bytes> slot_of(int64_t sequence) const override {
    if (boundaries[sequence] == boundaries[sequence + 1]) return std::nullopt;
    return PoolKernel::slot_of(sequence);
  }
};

struct EmptyZeroed : PoolKernel {
  using PoolKernel::PoolKernel;
  bool is_fresh(int64_t sequence) const override {
    return boundaries[sequence] == boundaries[sequence + 1] || PoolKernel::is_fresh(sequence);
  }
};

struct LoneRowDropped : PoolKernel {
  using PoolKernel::PoolKernel;
  void advance(Floats& state, int64_t head, int64_t begin, int64_t end) const override {
    const int64_t carried = (end - begin) % 64 == 1 ? end - 1 : end;
    PoolKernel::advance(state, head, begin, carried);
    Floats lost = state;
    PoolKernel::advance(lost, head, carried, end);
  }
};

struct WholeIntervalLost : PoolKernel {
  using PoolKernel::PoolKernel;
  std::optional<Bytes> slot_of(int64_t sequence) const override {
    const int64_t length = boundaries[sequence + 1] - boundaries[sequence];
    const bool is_whole = length > 0 && length % format.interval == 0;
    return is_whole ? std::nullopt : PoolKernel::slot_of(sequence);
  }
};

struct NeighbourMasked : PoolKernel {
  using PoolKernel::PoolKernel;
  Token read_token(int64_t index, int64_t head) const override {
    Token token = PoolKernel::read_token(index, head);
    if (index + 1 < v.extent(0) && std::ranges::binary_search(boundaries, index + 1))
      token.v[0] += 0 * v(index + 1, head, 0);
    return token;
  }
};

struct NeighboursGate : PoolKernel {
  using PoolKernel::PoolKernel;
  Token read_token(int64_t index, int64_t head) const override {
    Token token = PoolKernel::read_token(index, head);
    if (index > 0 && std::ranges::binary_search(boundaries, index))
      token.log_gate += PoolKernel::read_token(index - 1, head).log_gate;
    return token;
  }
};

}  // namespace

const Planting& prefill_planting() {
  static const Planting planting{
      "pace.prefill",
      "pace-prefill-",
      kPrefill<PoolKernel>,
      true,
      PrecisionClass::tensor_core,
      {"deterministic", "batch-invariant", "interval-invariant"},
      merged(
          {{"intervals", "rounds-late", "each rounding comes one token late", kPrefill<RoundsLate>},
           {"intervals", "never-rounds", "only the last state is rounded", kPrefill<NeverRounds>},
           {"intervals", "rounds-once", "no interval but the first ends in a rounding",
            kPrefill<RoundsOnce>},
           {"intervals", "counts-from-batch", "intervals are counted from the batch's first token",
            kPrefill<CountsFromBatch>},
           {"intervals", "rounds-the-start",
            "the buffer is flushed, and rounded, before the first token", kPrefill<RoundsTheStart>},
           {"conventions", "interval-ignored", "the interval is always 256",
            kPrefill<IntervalIgnored>},
           {"buffer", "buffer-left", "the buffer keeps the entries that are now in the state",
            kPrefill<BufferLeft>},
           {"buffer", "buffer-ignored", "the slot's entries are dropped", kPrefill<BufferIgnored>},
           {"slots", "fresh-ignored", "a recycled slot is not cleared", kPrefill<FreshIgnored>},
           {"slots", "fresh-by-factor", "a recycled slot is multiplied by 0",
            kPrefill<FreshByFactor>},
           {"empty", "empty-skipped", "an empty sequence's buffer is not flushed",
            kPrefill<EmptySkipped>},
           {"empty", "empty-zeroed", "an empty sequence loses its state", kPrefill<EmptyZeroed>},
           {"tails", "lone-row-dropped", "a last chunk of one row is not carried",
            kPrefill<LoneRowDropped>},
           {"tails", "whole-interval-lost", "a sequence of whole intervals is taken for padding",
            kPrefill<WholeIntervalLost>},
           {"leaks", "neighbour-masked", "the next sequence's first row is multiplied by 0",
            kPrefill<NeighbourMasked>},
           {"leaks", "neighbours-gate", "a sequence's first token also has the gate before it",
            kPrefill<NeighboursGate>}},
          shared_prefill_faults()),
      correct_prefills()};
  return planting;
}

}  // namespace assay::pace::planted
