#include "assay/reference/delta/decode.h"

#include <algorithm>
#include <cmath>

#include "assay/reference/delta/gates.h"
#include "assay/reference/delta/prefill.h"

namespace assay::delta {
namespace {

using Store = DecodeProblem::Store;

// Indices of the first axis.
void copy_rows(const Tensor& from, int64_t first, int64_t count, Tensor& to, int64_t to_first) {
  const int64_t width = contiguous_strides(from.shape()).front();
  std::vector<double> values(count * width);
  from.read(first * width, values);
  to.write(to_first * width, values);
}

PrefillProblem with_plain_gates(const DecodeProblem& p, const DecodeSteps& steps) {
  PrefillProblem plain = p.tokens;
  if (!p.a_log || !p.dt_bias || !plain.g) return plain;
  std::vector<double> betas = plain.beta.values();
  for (double& beta : betas) beta = p.largest_beta * steps.sigmoid(beta);
  plain.beta = Tensor(DType::fp64, plain.beta.shape(), betas);
  std::vector<double> gates = plain.g->values();
  for (int64_t i = 0; i < std::ssize(gates); ++i) {
    const int64_t head = i % plain.value_heads;
    gates[i] = steps.log_gate(gates[i], p.a_log->get(head), p.dt_bias->get(head));
  }
  plain.g = Tensor(DType::fp64, plain.g->shape(), gates);
  return plain;
}

// The stores, and then whatever else it takes for every output to be computed.
std::vector<Store> prefixes_of(const DecodeProblem& p) {
  std::vector<Store> prefixes = p.stores;
  Integers covered(p.slots.size());
  for (const Store& store : p.stores) covered[store.sequence] = store.tokens;
  for (int64_t sequence = 0; sequence < p.tokens.sequences(); ++sequence) {
    if (p.is_padding(sequence) || covered[sequence] == p.tokens.length(sequence)) continue;
    prefixes.push_back({sequence, p.tokens.length(sequence), DecodeProblem::kNoSlot});
  }
  return prefixes;
}

// Each prefix as a sequence of its own.
PrefillProblem batch_of(const DecodeProblem& p, const PrefillProblem& plain,
                        const std::vector<Store>& prefixes) {
  PrefillProblem batch = plain;
  batch.boundaries = {0};
  for (const Store& prefix : prefixes)
    batch.boundaries.push_back(batch.boundaries.back() + prefix.tokens);
  batch.tokens = batch.boundaries.back();
  const auto gather = [&](Tensor& tensor, int64_t per_token) {
    std::vector<Tensor> parts;
    for (const Store& prefix : prefixes) {
      const int64_t first = plain.boundaries[prefix.sequence];
      parts.push_back(tensor.slice(0, first * per_token, (first + prefix.tokens) * per_token));
    }
    tensor = concatenate(parts);
  };
  gather(batch.q, 1);
  if (batch.g) gather(*batch.g, 1);
  for (Tensor* tensor : {&batch.k, &batch.v, &batch.beta}) gather(*tensor, batch.updates);
  Tensor states(p.pool.dtype(), batch.state_shape());
  for (int64_t i = 0; i < std::ssize(prefixes); ++i) {
    const int64_t sequence = prefixes[i].sequence;
    if (!p.fresh[sequence]) copy_rows(p.pool, p.slots[sequence], 1, states, i);
  }
  batch.initial_state = states;
  return batch;
}

}  // namespace

TensorMap decode(const DecodeProblem& problem, const DecodeSteps& steps) {
  Tensor o(steps.output_type, problem.tokens.output_shape());
  Tensor pool = problem.pool.dtype() == steps.pool_type ? problem.pool.clone()
                                                        : problem.pool.to(steps.pool_type);
  const std::vector<Store> prefixes = prefixes_of(problem);
  if (prefixes.empty()) return {{"o", o}, {"pool", pool}};
  const PrefillProblem batch = batch_of(problem, with_plain_gates(problem, steps), prefixes);
  const TensorMap results = steps.prefill(batch);
  for (int64_t i = 0; i < std::ssize(prefixes); ++i) {
    const auto& [sequence, tokens, slot] = prefixes[i];
    if (slot != DecodeProblem::kNoSlot) copy_rows(results.at("final_state"), i, 1, pool, slot);
    if (tokens < problem.tokens.length(sequence)) continue;
    copy_rows(results.at("o"), batch.boundaries[i], tokens, o, problem.tokens.boundaries[sequence]);
  }
  return {{"o", o}, {"pool", pool}};
}

TensorMap decode(const DecodeProblem& problem) {
  return decode(problem, {sigmoid<double>, raw_log_gate<double>,
                          [](const PrefillProblem& batch) { return prefill(batch); }});
}

TensorMap decode_model(const DecodeProblem& problem, const Precision& precision, int model) {
  const Rounding rounding(precision.level, problem.tokens.v.dtype(), model);
  const auto approximate_sigmoid = [&](double b) {
    return 1 / (1 + rounding.exp(static_cast<float>(-b)));
  };
  return decode(
      problem, {approximate_sigmoid, std::bind_front(modelled_log_gate, rounding),
                [&](const PrefillProblem& batch) { return prefill_model(batch, precision, model); },
                problem.tokens.v.dtype(), problem.pool.dtype()});
}

}  // namespace assay::delta
