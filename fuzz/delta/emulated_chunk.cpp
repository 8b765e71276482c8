#include "assay/fuzz/delta/emulated_chunk.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace assay::fuzz {
namespace {

SmallMatrix identity(int64_t rows) {
  return {rows, rows, [](int64_t i, int64_t j) { return i == j ? 1.0F : 0.0F; }};
}

// X with (I + A) X = B, for a strictly lower A.
SmallMatrix substitute(const SmallMatrix& a, SmallMatrix b) {
  for (int64_t i = 1; i < a.rows(); ++i) {
    for (int64_t earlier = 0; earlier < i; ++earlier) {
      const float factor = a(i, earlier);
      for (int64_t j = 0; j < b.columns(); ++j) b(i, j) -= factor * b(earlier, j);
    }
  }
  return b;
}

template <float (*Round)(float)>
SmallMatrix rounded(const SmallMatrix& x, bool as_pair = false) {
  if (!as_pair) return x.with([](int64_t, int64_t, float value) { return Round(value); });
  return x.with(
      [](int64_t, int64_t, float value) { return Round(value) + Round(value - Round(value)); });
}

}  // namespace

SmallMatrix scale_rows(const std::vector<float>& factors, const SmallMatrix& x) {
  return x.with([&](int64_t i, int64_t, float value) { return factors[i] * value; });
}

ChunkStep::ChunkStep(const Emulation& emulation, const ChunkInputs& in)
    : emulation_(emulation),
      in_(in),
      rows_(in.k.rows()),
      sums_(rows_),
      from_start_(rows_),
      to_end_(rows_) {
  std::partial_sum(in.gate.begin(), in.gate.end(), sums_.begin());
  for (int64_t i = 0; i < rows_; ++i) {
    const float own_gate = emulation_.has(Fault::writes_decay_early) ? in.gate[i] : 0;
    from_start_[i] = std::exp(sums_[i]);
    to_end_[i] = std::exp(sums_.back() - sums_[i] + own_gate);
  }
}

SmallMatrix ChunkStep::run(SmallMatrix& state) const {
  if (emulation_.has(Fault::zero_values_skipped) && in_.v.largest_magnitude() == 0)
    return in_.q.times(state);
  const SmallMatrix u = corrections(state);
  SmallMatrix outputs =
      scale_rows(from_start_, product(in_.q, state)) + product(decayed_scores(in_.q), u);
  if (emulation_.has(Fault::lone_row_not_carried) && rows_ == 1 && in_.first_row > 0) {
    return outputs;
  }
  const float decay = std::exp(last_sum());
  state =
      product(in_.k.transposed(), scale_rows(to_end_, u)).with([&](int64_t i, int64_t j, float x) {
        return decay * state(i, j) + x;
      });
  if (emulation_.has(Fault::narrow_state)) state = rounded<round_to_bf16>(state);
  state = carried(state);
  return outputs;
}

SmallMatrix ChunkStep::operand(const SmallMatrix& x) const {
  if (emulation_.precision == PrecisionClass::fp32) return x;
  const bool as_pair = emulation_.precision == PrecisionClass::split;
  if (in_.dtype == DType::fp16) return rounded<round_to_fp16>(x, as_pair);
  if (in_.dtype == DType::bf16 || as_pair) return rounded<round_to_bf16>(x, as_pair);
  return rounded<round_to_bits<11>>(x);
}

SmallMatrix ChunkStep::product(const SmallMatrix& a, const SmallMatrix& b) const {
  return operand(a).times(operand(b), emulation_.order);
}

SmallMatrix ChunkStep::corrections(const SmallMatrix& state) const {
  const SmallMatrix a = interactions();
  if (emulation_.form == Form::wy) {
    const SmallMatrix t = inverse(a);
    const SmallMatrix w = solve(t, scale_rows(in_.beta, scale_rows(from_start_, in_.k)));
    return solve(t, scale_rows(in_.beta, in_.v)) - product(w, state);
  }
  const SmallMatrix rest = missing(state);
  if (emulation_.form == Form::substitution) return substitute(a, scale_rows(in_.beta, rest));
  const SmallMatrix solver =
      inverse(a).with([&](int64_t, int64_t j, float x) { return x * in_.beta[j]; });
  if (!emulation_.has(Fault::chunk_wide_scale)) return solve(solver, rest);
  const float scale = std::max(in_.v.largest_magnitude(), 1.0F);
  return solve(solver, rest.with([&](int64_t, int64_t, float x) { return x / scale; }))
      .with([&](int64_t, int64_t, float x) { return x * scale; });
}

// As two operands: rounded to 8 bits, an inverse lets the recurrence diverge on repeated keys.
SmallMatrix ChunkStep::solve(const SmallMatrix& inverse, const SmallMatrix& x) const {
  if (emulation_.precision < PrecisionClass::tensor_core) return product(inverse, x);
  const SmallMatrix high = operand(inverse);
  return product(high, x) + product(inverse - high, x);
}

float ChunkStep::last_sum() const {
  if (emulation_.has(Fault::chunk_decay_early) && rows_ > 2) return sums_[rows_ - 3];
  if (emulation_.has(Fault::padded_last_gate) && rows_ < emulation_.chunk_rows) return 0;
  return sums_.back();
}

float ChunkStep::decay(int64_t i, int64_t j) const {
  if (emulation_.has(Fault::factored_decay)) return std::exp(sums_[i]) * std::exp(-sums_[j]);
  if (emulation_.has(Fault::anchored_on_last_row)) {
    return std::exp((sums_[i] - sums_.back()) - (sums_[j] - sums_.back()));
  }
  return std::exp(sums_[i] - sums_[j]);
}

SmallMatrix ChunkStep::decayed_scores(const SmallMatrix& x) const {
  return product(x, in_.k.transposed()).with([&](int64_t i, int64_t j, float score) {
    if (emulation_.has(Fault::masked_by_gate_sums) && j < i && sums_[i] == sums_[j] && in_.gated &&
        in_.updates == 1) {
      return 0.0F;
    }
    return j <= i ? score * decay(i, j) : 0;
  });
}

SmallMatrix ChunkStep::interactions() const {
  const auto token = [&](int64_t i) { return (in_.first_row + i) / in_.updates; };
  return decayed_scores(in_.k).with([&](int64_t i, int64_t j, float x) {
    if (emulation_.has(Fault::updates_added) && token(i) == token(j)) return 0.0F;
    return j < i ? in_.beta[i] * x : 0;
  });
}

// (I − A)(I + A²)(I + A⁴)…, which is (I + A)⁻¹ once A to the power of `terms` is 0.
SmallMatrix ChunkStep::series(const SmallMatrix& a, int64_t terms, bool as_operands) const {
  SmallMatrix power = SmallMatrix(rows_, rows_) - a;
  SmallMatrix t = identity(rows_);
  for (int64_t done = 1; done < terms; done *= 2) {
    t = t + (as_operands ? product(t, power) : t.times(power));
    power = as_operands ? product(power, power) : power.times(power);
  }
  return t;
}

SmallMatrix ChunkStep::inverse(const SmallMatrix& a) const {
  if (emulation_.has(Fault::series_inverse)) return series(a, rows_, false);
  if (!emulation_.has(Fault::block_series_inverse)) return substitute(a, identity(rows_));
  constexpr int64_t kBlock = 16;
  const SmallMatrix diagonal =
      a.with([](int64_t i, int64_t j, float x) { return i / kBlock == j / kBlock ? x : 0; });
  const SmallMatrix blocks = series(diagonal, kBlock, true);
  return substitute(blocks.times(a - diagonal), blocks);
}

SmallMatrix ChunkStep::missing(const SmallMatrix& state) const {
  return in_.v - scale_rows(from_start_, product(in_.k, state));
}

SmallMatrix ChunkStep::carried(const SmallMatrix& state) const {
  return emulation_.precision == PrecisionClass::narrow_state && in_.dtype != DType::fp32
             ? operand(state)
             : state;
}

}  // namespace assay::fuzz
