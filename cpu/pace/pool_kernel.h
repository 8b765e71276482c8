#pragma once

#include <functional>
#include <optional>

#include "assay/core/strided_view.h"
#include "assay/cpu/pace/packer.h"
#include "assay/cpu/stream/stream.h"

namespace assay::pace::cpu {

struct Token {
  Floats q, k, v;  // q is normalised if it is to be, and k is not yet.
  float beta;
  float log_gate;
};

// What a slot holds for one head.
struct Record {
  float gate() const { return entries.empty() ? 0 : entries.back().gate; }

  int64_t head;
  Quantized state;
  std::vector<Entry> entries;
};

// One call of pace.prefill or pace.decode, on a packed pool.
class PoolKernel : public Packer {
 public:
  explicit PoolKernel(const assay_call& call);

  void run_prefill() const;
  void run_decode() const;

  // --- Both

  virtual void for_each(int64_t count, const std::function<void(int64_t)>& work) const;
  // Nothing for padding.
  virtual std::optional<Bytes> slot_of(int64_t sequence) const;
  virtual Record read_record(Bytes slot, int64_t head) const;
  virtual Token read_token(int64_t token, int64_t head) const;
  virtual Floats normalised(Floats x) const;
  virtual void write_output(int64_t token, int64_t head, const Floats& output) const;
  virtual float dot(const Floats& a, const Floats& b) const;
  // Sᵀx
  virtual Floats product(const Floats& state, const Floats& x) const;
  // S += key valueᵀ
  virtual void add_outer(Floats& state, const Floats& key, const Floats& value) const;
  virtual float decay(float log_gate) const;
  // How much is left of an entry.
  virtual float weight(const Record& record, const Entry& entry) const;
  // The state with its entries written in.
  virtual Floats folded(const Record& record) const;

  // --- Decode

  // Adds the token's entry, and returns its output.
  virtual Floats step(Record& record, const Token& token) const;
  virtual Floats recall(const Record& record, const Floats& x) const;
  virtual Floats recall_stored(const Record& record, const Floats& x) const;
  virtual Rounded round_vector(const Floats& x, int bits) const;
  virtual Rounded stored_key(const Floats& raw) const;
  // The key that the step itself computes with.
  virtual Floats step_key(const Floats& raw, const Rounded& stored) const;
  virtual bool is_full(int64_t entries) const { return entries >= format.period; }
  virtual void append(Bytes slot, const Record& record) const;
  virtual void flush(Bytes slot, const Record& record) const;
  virtual void pad(int64_t token, int64_t head) const;

  // --- Prefill

  virtual bool is_fresh(int64_t sequence) const;
  virtual Floats starting_state(int64_t sequence, int64_t head) const;
  // Where a sequence that starts at `begin` is next rounded, after `token`.
  virtual int64_t next_rounding(int64_t begin, int64_t token) const;
  // Moves the state past these tokens, and writes their outputs.
  virtual void advance(Floats& state, int64_t head, int64_t begin, int64_t end) const;
  // Between two intervals.
  virtual Floats rounded(const Floats& state, int64_t head) const;
  virtual void finish(Bytes slot, int64_t head, const Floats& state) const;

  StridedView q, k, v, beta, g, o, slots, fresh;
  const delta::cpu::Gates gates;
  const assay_tensor* pool;
  std::vector<int64_t> boundaries;
  bool l2norm;
  float scale;
};

Floats times(Floats x, float factor);

}  // namespace assay::pace::cpu
