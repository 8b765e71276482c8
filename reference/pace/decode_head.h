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

// How a model departs from the truth before it rounds. The default changes nothing.
struct Departure {
  // `x` has so many columns, each of which is moved by its own error.
  Vector<float> moved(const Vector<double>& x, const Vector<double>& exact, size_t columns) const;

  int direction = 0;
  // Which entries move towards 0 while the others move away. With pattern 0, none does.
  int pattern = 0;
  int64_t position = 0;  // Each has its own choice, since one entry can be near a tie twice.
  const HeadOutcome* truth = nullptr;
  double lowest_gate = kLowestGate;
  std::function<void(Vector<double>&)> round_beta{}, round_normalised{};
};

// Rounds what a step stores, and keeps an account of it.
template <class Real>
class RecordKeeper {
 public:
  RecordKeeper(const PoolFormat& format, int64_t head, const Departure& departure,
               HeadOutcome& outcome)
      : format_(format), head_(head), departure_(departure), outcome_(outcome) {}

  // The key that the step itself then uses.
  Vector<Real> round_key_first(const Vector<double>& raw, bool l2norm) {
    outcome_.key = raw;
    entry.key = round_vector(moved(&HeadOutcome::key), format_.key_bits);
    const Vector<double> length{kept_length(raw, l2norm)};
    if (!std::isnan(entry.key.scale))
      entry.key.scale = scale_for_length(entry.key.codes, departure_.moved(length, length, 1)[0]);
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
    const HeadOutcome& truth = departure_.truth != nullptr ? *departure_.truth : outcome_;
    return departure_.moved(outcome_.*part, truth.*part, columns);
  }

  const PoolFormat& format_;
  int64_t head_;
  const Departure& departure_;
  HeadOutcome& outcome_;
};

template <class Math, class Real = typename Math::Real>
HeadOutcome decode_head(const PoolProblem& problem, int64_t sequence, int64_t head,
                        const Math& math, const Departure& departure = {}) {
  const delta::PrefillProblem& p = problem.tokens;
  const auto row = [&](const Tensor& tensor, int64_t of_head) {
    Vector<double> x(tensor.size() / (p.tokens * tensor.extent(1)));
    tensor.read((sequence * tensor.extent(1) + of_head) * std::ssize(x), x);
    return x;
  };
  const auto normalised = [&](const Vector<double>& raw) {
    Vector<Real> x = converted<Real>(raw);
    if (!p.l2norm) return x;
    x = times(x, math.rsqrt(dot(x, x, math) + static_cast<Real>(p.conventions.epsilon)));
    if (!departure.round_normalised) return x;
    Vector<double> wide = converted<double>(x);
    departure.round_normalised(wide);
    return converted<Real>(wide);
  };
  HeadOutcome outcome{.record = problem.given_pool().read(problem.slots[sequence], head)};
  Buffered<Real> before = buffered<Real>(outcome.record, problem.format, head);
  RecordKeeper<Real> keeper(problem.format, head, departure, outcome);

  const Vector<double> key = row(p.k, p.key_head(head));
  Vector<double> beta = row(p.beta, head);
  if (departure.round_beta) departure.round_beta(beta);
  const Token<Real> token{
      .q = normalised(row(p.q, p.key_head(head))),
      .k = problem.format.rounds_keys_first() ? keeper.round_key_first(key, p.l2norm)
                                              : normalised(key),
      .v = converted<Real>(row(p.v, head)),
      .beta = static_cast<Real>(beta[0]),
      .g = static_cast<Real>(std::max(p.log_gate(sequence, head), departure.lowest_gate)),
      .scale = p.scale ? static_cast<Real>(*p.scale)
                       : ExactMath<Real>{}.rsqrt(static_cast<Real>(p.key_dim))};
  outcome.gate = static_cast<double>(before.gate() + token.g);
  outcome.o = converted<double>(step(before, token, problem.format.period, math, keeper));
  keeper.entry.gate = static_cast<float>(outcome.gate);
  if (outcome.state.empty()) outcome.record.entries.push_back(keeper.entry);
  return outcome;
}

// At 50 digits.
HeadOutcome decode_head_precise(const PoolProblem& problem, int64_t sequence, int64_t head);

}  // namespace assay::pace
