#include "assay/fuzz/delta/emulated_chunk.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace assay::fuzz {
namespace {

class ChunkStep {
 public:
  ChunkStep(const Emulation& emulation, const ChunkInputs& in)
      : emulation_(emulation), in_(in), rows_(in.k.rows()), sums_(rows_) {
    std::partial_sum(in.gate.begin(), in.gate.end(), sums_.begin());
  }

  SmallMatrix run(SmallMatrix& state) const {
    const SmallMatrix missing = product(in_.k, state).with([&](int64_t i, int64_t j, float x) {
      return in_.v(i, j) - std::exp(sums_[i]) * x;
    });
    const SmallMatrix solver =
        inverse().with([&](int64_t, int64_t j, float x) { return x * in_.beta[j]; });
    // As two operands: rounded to 8 bits, the solver lets the recurrence diverge on repeated keys.
    const SmallMatrix high = operand(solver);
    const SmallMatrix low =
        solver.with([&](int64_t i, int64_t j, float x) { return x - high(i, j); });
    const SmallMatrix corrections = product(high, missing) + product(low, missing);

    SmallMatrix outputs = product(in_.q, state).with([&](int64_t i, int64_t, float x) {
      return std::exp(sums_[i]) * x;
    }) + product(decayed_scores(in_.q), corrections);
    const float last = last_sum();
    const SmallMatrix written =
        product(in_.k.transposed(), corrections.with([&](int64_t i, int64_t, float x) {
          return x * std::exp(sums_.back() - sums_[i]);
        }));
    state = written.with([&](int64_t i, int64_t j, float x) {
      const float next = std::exp(last) * state(i, j) + x;
      return emulation_.has(Fault::narrow_state) ? round_to_bf16(next) : next;
    });
    return outputs;
  }

 private:
  SmallMatrix operand(const SmallMatrix& x) const {
    return x.with([&](int64_t, int64_t, float value) {
      if (in_.dtype == DType::bf16) return round_to_bf16(value);
      return in_.dtype == DType::fp16 ? round_to_fp16(value) : round_to_bits<11>(value);
    });
  }

  SmallMatrix product(const SmallMatrix& a, const SmallMatrix& b) const {
    return operand(a).times(operand(b), emulation_.sums_backwards);
  }

  float last_sum() const {
    if (emulation_.has(Fault::chunk_decay_early) && rows_ > 2) return sums_[rows_ - 3];
    if (emulation_.has(Fault::padded_last_gate) && rows_ < emulation_.chunk_rows) return 0;
    return sums_.back();
  }

  float decay(int64_t i, int64_t j) const {
    if (emulation_.has(Fault::factored_decay)) return std::exp(sums_[i]) * std::exp(-sums_[j]);
    if (emulation_.has(Fault::anchored_on_last_row)) {
      return std::exp((sums_[i] - sums_.back()) - (sums_[j] - sums_.back()));
    }
    return std::exp(sums_[i] - sums_[j]);
  }

  // X Kᵀ ⊙ D
  SmallMatrix decayed_scores(const SmallMatrix& x) const {
    return product(x, in_.k.transposed()).with([&](int64_t i, int64_t j, float score) {
      return j <= i ? score * decay(i, j) : 0;
    });
  }

  SmallMatrix inverse() const {
    SmallMatrix minus_a = decayed_scores(in_.k).with(
        [&](int64_t i, int64_t j, float x) { return j < i ? -in_.beta[i] * x : 0; });
    SmallMatrix t(rows_, rows_, [](int64_t i, int64_t j) { return i == j ? 1.0F : 0.0F; });
    if (emulation_.has(Fault::series_inverse)) {
      for (int64_t power = 1; power < rows_; power *= 2) {
        t = t + t.times(minus_a);
        minus_a = minus_a.times(minus_a);
      }
      return t;
    }
    for (int64_t i = 1; i < rows_; ++i) {
      for (int64_t earlier = 0; earlier < i; ++earlier) {
        for (int64_t j = 0; j <= earlier; ++j) t(i, j) += minus_a(i, earlier) * t(earlier, j);
      }
    }
    return t;
  }

  const Emulation& emulation_;
  const ChunkInputs& in_;
  int64_t rows_;
  std::vector<float> sums_;
};

bool is_zero(const SmallMatrix& x) {
  for (int64_t i = 0; i < x.rows(); ++i) {
    for (int64_t j = 0; j < x.columns(); ++j) {
      if (x(i, j) != 0) return false;
    }
  }
  return true;
}

}  // namespace

SmallMatrix advance_chunk(const Emulation& emulation, const ChunkInputs& chunk,
                          SmallMatrix& state) {
  if (emulation.has(Fault::zero_values_skipped) && is_zero(chunk.v)) return chunk.q.times(state);
  return ChunkStep(emulation, chunk).run(state);
}

}  // namespace assay::fuzz
