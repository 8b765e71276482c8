#include "assay/cpu/pace/pool_kernel.h"

#include <algorithm>
#include <cmath>

#include "assay/core/error.h"
#include "assay/core/parallel.h"
#include "assay/cpu/stream/stream.h"

namespace assay::pace::cpu {
namespace {

using delta::cpu::add_scaled;

constexpr int kCoarseKeyBits = 4;
// fp32 has no decay left below this, and sums of such gates stay finite.
constexpr float kLeastGate = -128;

}  // namespace

Floats times(Floats x, float factor) {
  for (float& entry : x) entry *= factor;
  return x;
}

PoolKernel::PoolKernel(const assay_call& call)
    : Packer(call),
      q(call, "q"),
      k(call, "k"),
      v(call, "v"),
      beta(call, "beta"),
      g(call, "g"),
      o(call, "o"),
      slots(call, "slots"),
      fresh(call, "fresh"),
      gates(call),
      pool(assay_find_tensor(&call, "pool")),
      boundaries(delta::cpu::boundaries_of(call)),
      l2norm(assay_find_option(&call, "l2norm", 0) != 0),
      scale(static_cast<float>(assay_find_option(&call, "scale", 1 / std::sqrt(format.key_dim)))) {
  if (pool != nullptr) require_rows(*pool);
}

void PoolKernel::for_each(int64_t count, const std::function<void(int64_t)>& work) const {
  parallel_for(count, work);
}

std::optional<Bytes> PoolKernel::slot_of(int64_t sequence) const {
  if (pool == nullptr) reject("the input pool is missing");
  const double slot = slots.load(sequence);
  if (slot < 0 || slot >= static_cast<double>(pool->shape[0])) return std::nullopt;
  return row_of(*pool, static_cast<int64_t>(slot));
}

Record PoolKernel::read_record(Bytes slot, int64_t head) const {
  Record record{head, read_state(slot, head), std::vector<Entry>(read_held(slot, head))};
  for (int64_t i = 0; i < std::ssize(record.entries); ++i)
    record.entries[i] = read_entry(slot, head, i);
  return record;
}

Token PoolKernel::read_token(int64_t token, int64_t head) const {
  return {normalised(delta::cpu::row_of(q, token, key_head(head))),
          delta::cpu::row_of(k, token, key_head(head)), delta::cpu::row_of(v, token, head),
          gates.beta(token, head), std::max(gates.log_gate(token, head), kLeastGate)};
}

Floats PoolKernel::normalised(Floats x) const {
  const float factor = l2norm ? delta::cpu::norm_factor(x) : 1;
  return times(std::move(x), factor);
}

void PoolKernel::write_output(int64_t token, int64_t head, const Floats& output) const {
  delta::cpu::store_row(o, token, head, output, scale);
}

float PoolKernel::dot(const Floats& a, const Floats& b) const { return delta::cpu::dot(a, b); }

Floats PoolKernel::product(const Floats& state, const Floats& x) const {
  Floats sums(format.value_dim);
  for (size_t row = 0; row < x.size(); ++row) {
    for (size_t column = 0; column < sums.size(); ++column)
      sums[column] += x[row] * state[row * sums.size() + column];
  }
  return sums;
}

void PoolKernel::add_outer(Floats& state, const Floats& key, const Floats& value) const {
  for (size_t row = 0; row < key.size(); ++row) {
    for (size_t column = 0; column < value.size(); ++column)
      state[row * value.size() + column] += key[row] * value[column];
  }
}

float PoolKernel::decay(float log_gate) const { return std::exp(log_gate); }

float PoolKernel::weight(const Record& record, const Entry& entry) const {
  return decay(record.gate() - entry.gate);
}

Floats PoolKernel::folded(const Record& record) const {
  Floats state = times(dequantize(record.state, record.head), decay(record.gate()));
  for (const Entry& entry : record.entries)
    add_outer(state, entry.key.values(), times(entry.value.values(), weight(record, entry)));
  return state;
}

Floats PoolKernel::recall_stored(const Record& record, const Floats& x) const {
  return product(dequantize(record.state, record.head), x);
}

Floats PoolKernel::recall(const Record& record, const Floats& x) const {
  Floats sums = times(recall_stored(record, x), decay(record.gate()));
  for (const Entry& entry : record.entries)
    add_scaled(sums, weight(record, entry) * dot(entry.key.values(), x), entry.value.values());
  return sums;
}

Rounded PoolKernel::round_vector(const Floats& x, int bits) const {
  Rounded result{x};
  if (bits == kUnquantized) {
    std::ranges::transform(x, result.codes.begin(), round_to_bf16);
  } else {
    result.scale = round_group(x, bits, false, result.codes).scale;
  }
  return result;
}

Rounded PoolKernel::stored_key(const Floats& raw) const {
  if (format.key_bits > kCoarseKeyBits) return round_vector(normalised(raw), format.key_bits);
  Rounded key = round_vector(raw, format.key_bits);
  const float squares = dot(key.codes, key.codes);
  if (squares > 0) key.scale = kept_scale(std::sqrt((l2norm ? 1 : dot(raw, raw)) / squares));
  return key;
}

Floats PoolKernel::step_key(const Floats& raw, const Rounded& stored) const {
  return format.key_bits > kCoarseKeyBits ? normalised(raw) : stored.values();
}

Floats PoolKernel::step(Record& record, const Token& token) const {
  const Rounded stored = stored_key(token.k);
  const Floats key = step_key(token.k, stored);
  const float kept = decay(token.log_gate);
  Floats missing = token.v;
  add_scaled(missing, -kept, recall(record, key));
  const Floats update = times(missing, token.beta);
  Floats output = times(recall(record, token.q), kept);
  add_scaled(output, dot(key, token.q), update);
  record.entries.push_back(
      {stored, round_vector(update, format.value_bits), record.gate() + token.log_gate});
  return output;
}

void PoolKernel::append(Bytes slot, const Record& record) const {
  write_entry(slot, record.head, std::ssize(record.entries) - 1, record.entries.back());
  write_held(slot, record.head, std::ssize(record.entries));
}

void PoolKernel::flush(Bytes slot, const Record& record) const {
  finish(slot, record.head, folded(record));
}

void PoolKernel::pad(int64_t token, int64_t head) const {
  write_output(token, head, Floats(format.value_dim));
}

// The heads of a sequence take turns, since they share its keys.
void PoolKernel::run_decode() const {
  for_each(q.extent(0), [&](int64_t sequence) {
    const std::optional<Bytes> slot = slot_of(sequence);
    for (int64_t head = 0; head < format.heads; ++head) {
      if (!slot) {
        pad(sequence, head);
        continue;
      }
      Record record = read_record(*slot, head);
      write_output(sequence, head, step(record, read_token(sequence, head)));
      if (is_full(std::ssize(record.entries))) {
        flush(*slot, record);
      } else {
        append(*slot, record);
      }
    }
  });
}

bool PoolKernel::is_fresh(int64_t sequence) const { return fresh && fresh.load(sequence) != 0; }

Floats PoolKernel::starting_state(int64_t sequence, int64_t head) const {
  const std::optional<Bytes> slot = slot_of(sequence);
  return slot && !is_fresh(sequence) ? folded(read_record(*slot, head)) : Floats(format.entries());
}

int64_t PoolKernel::next_rounding(int64_t begin, int64_t token) const {
  return token + format.interval - (token - begin) % format.interval;
}

void PoolKernel::advance(Floats& state, int64_t head, int64_t begin, int64_t end) const {
  for (int64_t index = begin; index < end; ++index) {
    Token token = read_token(index, head);
    const Floats key = normalised(token.k);
    state = times(std::move(state), decay(token.log_gate));
    add_scaled(token.v, -1, product(state, key));
    add_outer(state, key, times(token.v, token.beta));
    write_output(index, head, product(state, token.q));
  }
}

Floats PoolKernel::rounded(const Floats& state, int64_t head) const {
  return dequantize(quantize(state, head), head);
}

void PoolKernel::finish(Bytes slot, int64_t head, const Floats& state) const {
  write_state(slot, head, quantize(state, head));
  write_held(slot, head, 0);
}

void PoolKernel::run_prefill() const {
  for_each((std::ssize(boundaries) - 1) * format.heads, [&](int64_t index) {
    const int64_t sequence = index / format.heads;
    const int64_t head = index % format.heads;
    const int64_t end = boundaries[sequence + 1];
    Floats state = starting_state(sequence, head);
    for (int64_t token = boundaries[sequence]; token < end;) {
      const int64_t stop = std::min(next_rounding(boundaries[sequence], token), end);
      advance(state, head, token, stop);
      if (stop < end) state = rounded(state, head);
      token = stop;
    }
    if (const std::optional<Bytes> slot = slot_of(sequence)) finish(*slot, head, state);
  });
}

}  // namespace assay::pace::cpu
