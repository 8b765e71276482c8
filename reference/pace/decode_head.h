// One decode step of one head, from a call's tensors, over any scalar type.
#pragma once

#include "assay/core/dtype.h"
#include "assay/reference/pace/schedule.h"
#include "assay/reference/pace/step.h"

namespace assay::pace {

template <class To, class From>
Vector<To> converted(const Vector<From>& from) {
  Vector<To> to(from.size());
  std::ranges::transform(from, to.begin(), [](const From& x) { return static_cast<To>(x); });
  return to;
}

template <class Real>
Vector<Real> values_of(const RoundedVector& x) {
  return times(converted<Real>(x.codes), Real(x.scale));
}

template <class Real>
Buffered<Real> buffered(const Record& record, const PoolFormat& format, int64_t head) {
  Buffered<Real> result{converted<Real>(format.states.dequantize(record.state, head)), {}};
  for (const auto& [key, value, gate] : record.entries)
    result.updates.push_back({values_of<Real>(key), values_of<Real>(value), Real(gate)});
  return result;
}

// Rounds what a step stores, and keeps an account of it.
template <class Real>
class RecordKeeper {
 public:
  // `truth` may be `outcome` itself.
  RecordKeeper(const PoolFormat& format, int64_t head, const Arithmetic<Real>& arithmetic,
               const HeadOutcome& truth, HeadOutcome& outcome)
      : format_(format), head_(head), arithmetic_(arithmetic), truth_(truth), outcome_(outcome) {}

  // The key that the step itself then uses.
  Vector<Real> round_key_first(const Vector<double>& raw, bool l2norm) {
    outcome_.key = raw;
    entry.key = round_vector(moved(&HeadOutcome::key), format_.key_bits);
    const Vector<double> length{kept_length(raw, l2norm)};
    if (!std::isnan(entry.key.scale))
      entry.key.scale =
          scale_for_length(entry.key.codes, arithmetic_.before_quantizing(length, length, 1)[0]);
    return values_of<Real>(entry.key);
  }

  Vector<Real> key(const Vector<Real>& exact) {
    if (format_.rounds_keys_first()) return exact;
    outcome_.key = converted<double>(exact);
    entry.key = round_vector(moved(&HeadOutcome::key), format_.key_bits);
    return values_of<Real>(entry.key);
  }

  Vector<Real> value(const Vector<Real>& exact) {
    outcome_.value = converted<double>(exact);
    entry.value = round_vector(moved(&HeadOutcome::value), format_.value_bits);
    return values_of<Real>(entry.value);
  }

  Vector<Real> state(const Vector<Real>& exact) {
    outcome_.state = converted<double>(exact);
    const StateFormat& states = format_.states;
    outcome_.record = {states.quantize(moved(&HeadOutcome::state, states.shape.value_dim), head_),
                       {}};
    return converted<Real>(states.dequantize(outcome_.record.state, head_));
  }

  Entry entry;

 private:
  Vector<float> moved(Vector<double> HeadOutcome::* part, size_t columns = 1) const {
    return arithmetic_.before_quantizing(outcome_.*part, truth_.*part, columns);
  }

  const PoolFormat& format_;
  int64_t head_;
  const Arithmetic<Real>& arithmetic_;
  const HeadOutcome& truth_;
  HeadOutcome& outcome_;
};

// A model needs the `truth`, to know its own errors.
template <class Real>
HeadOutcome decode_head(const PoolProblem& problem, int64_t sequence, int64_t head,
                        const Form<Real>& form, const HeadOutcome* truth = nullptr) {
  const Arithmetic<Real>& arithmetic = form.arithmetic;
  // A kernel need not clamp the gates that real models have, and then its gate sums are coarser.
  const double lowest_gate = kLowestGate * (form.number / 2 % 2 == 0 ? 1 : 8);
  const delta::PrefillProblem& p = problem.tokens;
  const auto row = [&](const Tensor& tensor, int64_t of_head) {
    Vector<double> x(tensor.size() / (p.tokens * tensor.extent(1)));
    tensor.read((sequence * tensor.extent(1) + of_head) * std::ssize(x), x);
    return x;
  };
  const auto normalised = [&](const Vector<double>& raw) {
    Vector<Real> x = converted<Real>(raw);
    if (!p.l2norm) return x;
    x = times(x, arithmetic.rsqrt(dot(x, x, form) + static_cast<Real>(p.conventions.epsilon)));
    arithmetic.round_if_declared("normalised", x);
    return x;
  };
  HeadOutcome outcome{.record = problem.given_pool().read(problem.slots[sequence], head)};
  Buffered<Real> before = buffered<Real>(outcome.record, problem.format, head);
  RecordKeeper<Real> keeper(problem.format, head, arithmetic, truth != nullptr ? *truth : outcome,
                            outcome);

  const Vector<double> key = row(p.k, p.key_head(head));
  Vector<Real> beta = converted<Real>(row(p.beta, head));
  arithmetic.round_if_declared("beta", beta);
  const Token<Real> token{
      .q = normalised(row(p.q, p.key_head(head))),
      .k = problem.format.rounds_keys_first() ? keeper.round_key_first(key, p.l2norm)
                                              : normalised(key),
      .v = converted<Real>(row(p.v, head)),
      .beta = beta[0],
      .g = static_cast<Real>(std::max(p.log_gate(sequence, head), lowest_gate)),
      .scale = p.scale ? static_cast<Real>(*p.scale) : inverse_root(static_cast<Real>(p.key_dim))};
  outcome.gate = static_cast<double>(before.gate() + token.g);
  outcome.o = converted<double>(step(before, token, problem.format.period, form, keeper));
  keeper.entry.gate = static_cast<float>(outcome.gate);
  if (outcome.state.empty()) outcome.record.entries.push_back(keeper.entry);
  return outcome;
}

// At 50 digits.
HeadOutcome decode_head_precise(const PoolProblem& problem, int64_t sequence, int64_t head);

}  // namespace assay::pace
