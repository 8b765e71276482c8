#include <cmath>

#include "assay/fuzz/pace/pool_faults.h"

namespace assay::pace::planted {
namespace {

using namespace cpu;

template <int Tokens>
struct FlushesLater : PoolKernel {
  using PoolKernel::PoolKernel;
  bool is_full(int64_t entries) const override { return entries >= format.period + Tokens; }
};

struct EightAtMost : PoolKernel {
  using PoolKernel::PoolKernel;
  bool is_full(int64_t entries) const override {
    return entries >= 8 || PoolKernel::is_full(entries);
  }
};

struct NewestEntryDropped : PoolKernel {
  using PoolKernel::PoolKernel;
  void flush(Bytes slot, const Record& record) const override {
    Record without = record;
    without.entries.back().value.scale = 0;
    PoolKernel::flush(slot, without);
  }
};

struct NotEmptied : PoolKernel {
  using PoolKernel::PoolKernel;
  void write_held(Bytes row, int64_t head, int64_t held) const override {
    if (held > 0) PoolKernel::write_held(row, head, held);
  }
};

// It shows only after a flush of its own, since the gates that a case leaves unused are NaN.
struct GateNotReset : PoolKernel {
  using PoolKernel::PoolKernel;
  void append(Bytes slot, const Record& record) const override {
    Record changed = record;
    const float before = read_entry(slot, record.head, format.period - 2).gate;
    if (record.entries.size() == 1 && std::isfinite(before)) changed.entries[0].gate += before;
    PoolKernel::append(slot, changed);
  }
};

struct OwnGateStored : PoolKernel {
  using PoolKernel::PoolKernel;
  Floats step(Record& record, const Token& token) const override {
    Floats output = PoolKernel::step(record, token);
    record.entries.back().gate = token.log_gate;
    return output;
  }
};

// Likewise.
struct StaleEntryRead : PoolKernel {
  using PoolKernel::PoolKernel;
  Record read_record(Bytes slot, int64_t head) const override {
    Record record = PoolKernel::read_record(slot, head);
    const Entry first = read_entry(slot, head, 0);
    if (record.entries.empty() && std::isfinite(first.gate)) record.entries.push_back(first);
    return record;
  }
};

struct RoundedKeyInStep : PoolKernel {
  using PoolKernel::PoolKernel;
  Floats step_key(const Floats& /*raw*/, const Rounded& stored) const override {
    return stored.values();
  }
};

struct UnroundedKeyInStep : PoolKernel {
  using PoolKernel::PoolKernel;
  Floats step_key(const Floats& raw, const Rounded& /*stored*/) const override {
    return normalised(raw);
  }
};

struct KeyNotRenormalised : PoolKernel {
  using PoolKernel::PoolKernel;
  Rounded stored_key(const Floats& raw) const override {
    return round_vector(normalised(raw), format.key_bits);
  }
};

struct RawKeyStored : PoolKernel {
  using PoolKernel::PoolKernel;
  Rounded stored_key(const Floats& raw) const override {
    return format.key_bits > 4 ? round_vector(raw, format.key_bits) : PoolKernel::stored_key(raw);
  }
};

struct ZeroKeyDivides : PoolKernel {
  using PoolKernel::PoolKernel;
  Rounded stored_key(const Floats& raw) const override {
    Rounded key = PoolKernel::stored_key(raw);
    if (format.key_bits <= 4 && dot(raw, raw) == 0) key.scale = INFINITY;
    return key;
  }
};

struct OutputFromRoundedEntry : PoolKernel {
  using PoolKernel::PoolKernel;
  Floats step(Record& record, const Token& token) const override {
    PoolKernel::step(record, token);
    return recall(record, token.q);
  }
};

struct UnclampedGate : PoolKernel {
  using PoolKernel::PoolKernel;
  Token read_token(int64_t index, int64_t head) const override {
    Token token = PoolKernel::read_token(index, head);
    if (g) token.log_gate = g(index, head);
    return token;
  }
};

struct PaddingUnwritten : PoolKernel {
  using PoolKernel::PoolKernel;
  void pad(int64_t /*token*/, int64_t /*head*/) const override {}
};

struct GridLimit : PoolKernel {
  using PoolKernel::PoolKernel;
  void for_each(int64_t count, const std::function<void(int64_t)>& work) const override {
    PoolKernel::for_each(std::min(count, 65535 / format.heads), work);
  }
};

}  // namespace

const Planting& decode_planting() {
  static const Planting planting{
      "pace.decode",
      "pace-decode-",
      kDecode<PoolKernel>,
      true,
      PrecisionClass::fp32,
      {"deterministic", "batch-invariant"},
      merged(
          {{"flush", "flush-late", "the flush comes one token late", kDecode<FlushesLater<1>>},
           {"flush", "flush-early", "the flush comes one token early", kDecode<FlushesLater<-1>>},
           {"flush", "eight-at-most", "a period above 8 is taken for 8", kDecode<EightAtMost>},
           {"flush", "newest-entry-dropped", "a flush leaves out its own token",
            kDecode<NewestEntryDropped>},
           {"flush", "not-emptied", "a flush leaves the count as it was", kDecode<NotEmptied>},
           {"flush", "gate-not-reset", "the sum of gates goes on past a flush",
            kDecode<GateNotReset>},
           {"buffer", "own-gate-stored", "an entry has its token's gate, not the sum",
            kDecode<OwnGateStored>},
           {"buffer", "stale-entry-read", "an empty buffer is taken to hold one entry",
            kDecode<StaleEntryRead>},
           {"buffer", "output-from-rounded-entry",
            "the output is read after the token's entry is rounded",
            kDecode<OutputFromRoundedEntry>},
           {"keys", "rounded-key-in-step", "the step uses the rounded int8 key",
            kDecode<RoundedKeyInStep>},
           {"keys", "unrounded-key-in-step", "the step uses the key before it is rounded to int4",
            kDecode<UnroundedKeyInStep>},
           {"keys", "key-not-renormalised", "an int4 key is normalised before it is rounded",
            kDecode<KeyNotRenormalised>},
           {"keys", "raw-key-stored", "an int8 key is stored before it is normalised",
            kDecode<RawKeyStored>},
           {"keys", "zero-key-divides", "a zero key is given unit length", kDecode<ZeroKeyDivides>},
           {"gate-extremes", "unclamped-gate", "a gate of −∞ enters the sum of gates",
            kDecode<UnclampedGate>},
           {"slots", "padding-unwritten", "padding's output is not written",
            kDecode<PaddingUnwritten>},
           {"limits", "grid-limit", "the grid ends at 65,535 heads", kDecode<GridLimit>}},
          shared_decode_faults()),
      correct_decodes()};
  return planting;
}

}  // namespace assay::pace::planted
