#include "assay/properties/delta/prefill_properties.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "assay/properties/delta/batch_properties.h"
#include "assay/properties/engine/budget.h"
#include "assay/properties/stream/sizes.h"
#include "assay/properties/stream/slices.h"
#include "assay/reference/delta/prefill.h"

namespace assay::delta {
namespace {

TensorMap run_one(Trial& trial, const Call& call) { return trial.run({call}).front(); }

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
  other.inputs["q"] = with_rows_changed(problem.q, first_token, problem.tokens, reverse);
  other.inputs["k"] = with_rows_changed(problem.k, first_row, problem.k.extent(0), reverse);
  other.inputs["v"] = with_rows_changed(problem.v, first_row, problem.k.extent(0), times(-5));
  other.inputs["beta"] =
      with_rows_changed(problem.beta, first_row, problem.k.extent(0), times(0.75));
  if (problem.g) {
    other.inputs["g"] =
        with_rows_changed(*problem.g, first_token, problem.tokens, [&](std::vector<double>& gate) {
          gate[0] = problem.conventions.linear_gate ? gate[0] * 0.7 : gate[0] - 0.35;
        });
  }
  return other;
}

PropertyOutcome is_causal(Trial& trial) {
  const Call& call = trial.calls().front();
  const auto present = inner_token(problem_of(call));
  if (!present) return PropertyOutcome::not_applicable();
  return keeps_bits(
      trial, with_other_future(call, *present),
      [&](const TensorMap& outputs) { return outputs.at("o").slice(0, 0, *present); },
      [&](int64_t token) {
        return fmt::format("o changes at token {} when only tokens from {} on change", token,
                           *present);
      });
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

  const Tensor o = join_outputs(first.at("o"), second.at("o"), tails);
  return trial.judge({{{"o", o}, {"final_state", second.at("final_state")}}},
                     "with the state handed from one call to the next");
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
      packed_separate(problem_of),
      {"split-whole", "two calls that hand the state on equal one", split_equals_whole},
      {"norm-bound", "with v = 0 the state grows no faster than theory allows", keeps_norm_bound},
      fresh_offsets(problem_of),
      batch_invariant(problem_of)};
}

}  // namespace assay::delta
