#include "assay/properties/delta/prefill_properties.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "assay/properties/delta/prefill_sizes.h"
#include "assay/properties/delta/prefill_slices.h"
#include "assay/properties/engine/budget.h"
#include "assay/reference/delta/prefill.h"

namespace assay::delta {
namespace {

TensorMap run_one(Trial& trial, const Call& call) { return trial.run({call}).front(); }

// A copy in which `change` has rewritten every row of every head from `first_row` on.
Tensor changed_from(const Tensor& tensor, int64_t first_row,
                    const std::function<void(std::vector<double>&)>& change) {
  Tensor result = tensor.clone();
  const Shape strides = contiguous_strides(tensor.shape());
  std::vector<double> row(strides[1]);
  for (int64_t at = first_row * strides[0]; at < tensor.size(); at += strides[1]) {
    tensor.read(at, row);
    change(row);
    result.write(at, row);
  }
  return result;
}

// Larger values and stronger decay, so that any shared scale or anchor moves.
Call with_other_future(const Call& call, int64_t first_token) {
  const PrefillProblem problem = problem_of(call);
  const int64_t first_row = first_token * problem.updates;
  const auto reverse = [](std::vector<double>& row) { std::ranges::reverse(row); };
  const auto times = [](double factor) {
    return [factor](std::vector<double>& row) {
      for (double& x : row) x *= factor;
    };
  };
  Call other = call;
  other.inputs["q"] = changed_from(problem.q, first_token, reverse);
  other.inputs["k"] = changed_from(problem.k, first_row, reverse);
  other.inputs["v"] = changed_from(problem.v, first_row, times(-5));
  other.inputs["beta"] = changed_from(problem.beta, first_row, times(0.75));
  if (problem.g) {
    other.inputs["g"] = changed_from(*problem.g, first_token, [&](std::vector<double>& gate) {
      gate[0] = problem.conventions.linear_gate ? gate[0] * 0.7 : gate[0] - 0.35;
    });
  }
  return other;
}

PropertyOutcome is_causal(Trial& trial) {
  const Call& call = trial.calls().front();
  const PrefillProblem problem = problem_of(call);
  const Integers lengths = differences(problem.boundaries);
  const auto longest = std::ranges::max_element(lengths);
  if (*longest < 2) return PropertyOutcome::not_applicable();
  // An odd position is inside a chunk of any usual size.
  const int64_t present = problem.boundaries[longest - lengths.begin()] + ((*longest - 1) / 2 | 1);

  const auto past_of = [&](const TensorMap& outputs) {
    return outputs.at("o").slice(0, 0, present);
  };
  const Tensor past = past_of(trial.results().front());
  const auto index =
      first_difference(past_of(run_one(trial, with_other_future(call, present))), past);
  if (!index) return {};
  // A kernel whose reruns differ cannot be held to its bits.
  constexpr int kReruns = 4;
  for (int rerun = 0; rerun < kReruns; ++rerun) {
    if (first_difference(past_of(run_one(trial, call)), past))
      return PropertyOutcome::not_applicable();
  }
  return {.fault = fmt::format("o changes at token {} when only tokens from {} on change",
                               *index / (problem.value_heads * problem.value_dim), present)};
}

// The outputs of one call for each sequence, put together.
std::optional<Results> run_separately(Trial& trial) {
  constexpr int64_t kMostSequences = 8;
  const Call& call = trial.calls().front();
  const PrefillProblem problem = problem_of(call);
  if (problem.sequences() < 2 || problem.sequences() > kMostSequences) return std::nullopt;
  std::vector<Tensor> outputs;
  std::vector<Tensor> states;
  for (int64_t sequence = 0; sequence < problem.sequences(); ++sequence) {
    const TensorMap alone =
        run_one(trial, select_pieces(call, {{sequence, 0, problem.length(sequence)}}));
    outputs.push_back(alone.at("o"));
    states.push_back(alone.at("final_state"));
  }
  return Results{{{"o", concatenate(outputs)}, {"final_state", concatenate(states)}}};
}

PropertyOutcome packed_equals_separate(Trial& trial) {
  const auto separate = run_separately(trial);
  if (!separate) return PropertyOutcome::not_applicable();
  return trial.judge(*separate, "with each sequence in a call of its own");
}

PropertyOutcome is_batch_invariant(Trial& trial) {
  const auto separate = run_separately(trial);
  if (!separate) return PropertyOutcome::not_applicable();
  const auto tensor = first_different_tensor(*separate, trial.results());
  if (!tensor) return {};
  return {.fault = fmt::format("a sequence alone gives other bits in {} than in a batch", *tensor)};
}

PropertyOutcome split_equals_whole(Trial& trial) {
  const Call& call = trial.calls().front();
  const PrefillProblem problem = problem_of(call);
  if (!problem.initial_state || std::ranges::min(differences(problem.boundaries)) < 2) {
    return PropertyOutcome::not_applicable();
  }
  const auto cut = [](int64_t length) { return length * 2 / 5 + 1; };
  const std::vector<Piece> heads = pieces_of(problem, [](int64_t) { return int64_t{0}; }, cut);
  const std::vector<Piece> tails = pieces_of(problem, cut, std::identity{});
  const TensorMap first = run_one(trial, select_pieces(call, heads));
  Call continuation = select_pieces(call, tails);
  continuation.inputs["initial_state"] = first.at("final_state");
  const TensorMap second = run_one(trial, continuation);

  std::vector<Tensor> outputs;
  int64_t in_first = 0;
  int64_t in_second = 0;
  for (const auto& [sequence, begin, end] : tails) {
    outputs.push_back(first.at("o").slice(0, in_first, in_first + begin));
    outputs.push_back(second.at("o").slice(0, in_second, in_second + end - begin));
    in_first += begin;
    in_second += end - begin;
  }
  return trial.judge({{{"o", concatenate(outputs)}, {"final_state", second.at("final_state")}}},
                     "with the state handed from one call to the next");
}

// Kernels derive tables of chunks from cu_seqlens, and are tempted to keep them.
PropertyOutcome reads_fresh_offsets(Trial& trial) {
  const Call& call = trial.calls().front();
  const PrefillProblem problem = problem_of(call);
  Integers mirrored(problem.boundaries.rbegin(), problem.boundaries.rend());
  for (int64_t& boundary : mirrored) boundary = problem.tokens - boundary;
  if (mirrored == problem.boundaries) return PropertyOutcome::not_applicable();
  const Tensor& offsets = call.inputs.at("cu_seqlens");
  Call before = call;
  before.inputs["cu_seqlens"] =
      Tensor(offsets.dtype(), offsets.shape(), {mirrored.begin(), mirrored.end()});
  return trial.judge({trial.run({before, call}).back()},
                     "after a call with other lengths in the same cu_seqlens");
}

double norm_of(const std::vector<double>& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

std::vector<double> state_of(const Tensor& states, int64_t index) {
  std::vector<double> state(states.extent(2) * states.extent(3));
  states.read(index * std::ssize(state), state);
  return state;
}

// Π e^g · Π max(1, |1 − β‖k‖²|): how much one head's transitions can stretch a state.
double largest_stretch(const PrefillProblem& p, int64_t index) {
  const int64_t head = index % p.value_heads;
  const int64_t sequence = index / p.value_heads;
  std::vector<double> key(p.key_dim);
  double log_stretch = 0;
  for (int64_t t = p.boundaries[sequence]; t < p.boundaries[sequence + 1]; ++t) {
    log_stretch += std::max(p.log_gate(t, head), -128.0);
    for (int64_t row = t * p.updates; row < (t + 1) * p.updates; ++row) {
      p.k.read((row * p.key_heads + p.key_head(head)) * p.key_dim, key);
      const double length = p.l2norm ? 1 : norm_of(key);
      const double strength = p.beta.get(row * p.value_heads + head) * length * length;
      log_stretch += std::log(std::max(1.0, std::abs(1 - strength)));
    }
  }
  return std::exp(log_stretch);
}

// The largest distance of any honest model's final state from the true one, for each head.
std::vector<double> model_distances(const PrefillProblem& problem, const Precision& precision) {
  const Tensor truth = prefill(problem).at("final_state");
  std::vector<double> distances(problem.sequences() * problem.value_heads);
  for (int model = 0; model < kModels; ++model) {
    const Tensor states = prefill_model(problem, precision, model).at("final_state");
    for (int64_t index = 0; index < std::ssize(distances); ++index) {
      std::vector<double> error = state_of(states, index);
      std::ranges::transform(error, state_of(truth, index), error.begin(), std::minus{});
      const double distance = norm_of(error);
      distances[index] = std::max(distances[index], std::isnan(distance) ? INFINITY : distance);
    }
  }
  return distances;
}

PropertyOutcome keeps_norm_bound(Trial& trial) {
  Call call = trial.calls().front();
  call.inputs["v"] = Tensor(call.inputs.at("v").dtype(), call.inputs.at("v").shape());
  const PrefillProblem problem = problem_of(call);
  if (!problem.initial_state) return PropertyOutcome::not_applicable();
  const Tensor states = run_one(trial, call).at("final_state");

  std::vector<double> rounding;
  for (int64_t index = 0; index < problem.sequences() * problem.value_heads; ++index) {
    const double start = norm_of(state_of(*problem.initial_state, index));
    const double bound = start * largest_stretch(problem, index);
    const double norm = norm_of(state_of(states, index));
    const double floor = unit_roundoff(DType::fp32) * bound + 0x1p-126 * std::max(1.0, start);
    if (!std::isfinite(bound) || norm <= bound + kBudgetLimit * floor) continue;
    if (rounding.empty()) rounding = model_distances(problem, trial.precision());
    if (std::isinf(rounding[index]) || norm <= bound + kBudgetLimit * rounding[index]) continue;
    return {.fault = fmt::format("with v = 0 a state of norm {:.4g} becomes {:.4g}, past {:.4g}",
                                 start, norm, bound)};
  }
  return {};
}

}  // namespace

std::vector<Property> prefill_properties() {
  return {
      {"causal", "a changed future leaves the past's bits alone", is_causal},
      {"packed-separate", "a batch equals its sequences one at a time", packed_equals_separate},
      {"split-whole", "two calls that hand the state on equal one", split_equals_whole},
      {"norm-bound", "with v = 0 the state grows no faster than theory allows", keeps_norm_bound},
      {"fresh-offsets", "new lengths in the same cu_seqlens are read", reads_fresh_offsets},
      {"batch-invariant", "a sequence gives the same bits in any batch", is_batch_invariant, true}};
}

}  // namespace assay::delta
