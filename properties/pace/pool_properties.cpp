#include "assay/properties/pace/pool_properties.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "assay/core/random.h"
#include "assay/properties/pace/pool_cases.h"
#include "assay/properties/stream/sizes.h"
#include "assay/properties/stream/slices.h"
#include "assay/reference/delta/prefill.h"
#include "assay/reference/pace/schedule.h"

namespace assay::pace {
namespace {

constexpr int64_t kTokensBetweenLooks = 64;
constexpr int64_t kTokensInACheck = 1024;

PoolProblem problem_of(Phase phase, const Call& call) {
  return {phase, call.inputs, call.options, call.conventions};
}

// Some tokens of one sequence, with the same pool.
Call piece_of(const Call& call, const PoolProblem& problem, const delta::Piece& piece) {
  Call result = delta::select_pieces(stream_part(call), problem.tokens, {piece});
  result.inputs.insert(call.inputs.begin(), call.inputs.end());
  return result;
}

Tensor outputs_of(const Trial& trial, const PoolProblem& problem, int64_t sequence) {
  const Integers& boundaries = problem.tokens.boundaries;
  return trial.results().front().at("o").slice(0, boundaries[sequence], boundaries[sequence + 1]);
}

PropertyOutcome is_batch_invariant(Phase phase, Trial& trial) {
  const Call& call = trial.calls().front();
  const PoolProblem problem = problem_of(phase, call);
  const int64_t last = problem.tokens.sequences() - 1;
  if (last < 1) return PropertyOutcome::not_applicable();
  const Results alone =
      trial.run({piece_of(call, problem, {last, 0, problem.tokens.length(last)})});
  if (!first_difference(alone.front().at("o"), outputs_of(trial, problem, last))) return {};
  return {.fault = "a sequence alone gives other bits in o than in a batch"};
}

// A call of one interval is judged from the kernel's own codes, and so more sharply than a longer
// one can be. This carries that verdict over.
PropertyOutcome is_interval_invariant(Trial& trial) {
  const Call& call = trial.calls().front();
  const PoolProblem problem = problem_of(Phase::prefill, call);
  const Integers lengths = delta::differences(problem.tokens.boundaries);
  const int64_t sequence = std::ranges::max_element(lengths) - lengths.begin();
  const int64_t length = lengths[sequence];
  if (length <= problem.interval || problem.slots[sequence] == PoolProblem::kNoSlot)
    return PropertyOutcome::not_applicable();
  Calls pieces;
  for (int64_t begin = 0; begin < length; begin += problem.interval) {
    Call piece =
        piece_of(call, problem, {sequence, begin, std::min(begin + problem.interval, length)});
    if (begin > 0 && piece.inputs.contains("fresh"))
      piece.inputs["fresh"] = Tensor(DType::boolean, {1});
    pieces.push_back(begin > 0 ? without_pool(piece) : piece);
  }
  std::vector<Tensor> outputs;
  for (const TensorMap& results : trial.run(pieces)) outputs.push_back(results.at("o"));
  const auto index = first_difference(concatenate(outputs), outputs_of(trial, problem, sequence));
  if (!index) return {};
  return {.fault = "a call for each interval gives other bits in o than one call",
          .where = fmt::format("starts at token {}",
                               *index / (outputs[0].size() / outputs[0].extent(0)))};
}

PropertyOutcome drifts_as_the_reference(Trial& trial) {
  const Call& call = trial.calls().front();
  if (std::ssize(trial.calls()) < kLongRunCalls || !problem_of(Phase::decode, call).reads_slot(0))
    return PropertyOutcome::not_applicable();
  const Drifts drifts =
      measure_drifts(call, kTokensInACheck, [&](const Calls& calls) { return trial.run(calls); });
  if (drifts.agree()) return {};
  return {.fault = fmt::format(
              "over {} tokens the state drifts by {:.3g}, and the reference's by {:.3g}",
              kTokensInACheck, drifts.kernel, drifts.reference)};
}

// Unit keys, and a slow decay, so that errors have time to add up.
Call random_step(Call step, Random random) {
  for (const char* name : {"q", "k", "v", "beta", "g"}) {
    if (!step.inputs.contains(name)) continue;
    Tensor& tensor = step.inputs[name];
    const bool is_unit = name[0] == 'q' || name[0] == 'k';
    std::vector<double> values(tensor.size());
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const Random own = random[name][i];
      values[i] =
          tensor.shape().size() == 2
              ? own.uniform() * (name[0] == 'g' ? -0.02 : 1)
              : own.normal() / (is_unit ? std::sqrt(static_cast<double>(tensor.extent(2))) : 1);
    }
    tensor = Tensor(tensor.dtype(), tensor.shape(), values);
  }
  return step;
}

Tensor states_in(const PoolProblem& problem, const Pool& pool) {
  Tensor states(DType::fp64, problem.tokens.state_shape());
  for (int64_t head = 0; head < states.extent(1); ++head) {
    states.write(head * problem.format.states.shape.size(),
                 state_of(pool.read(problem.slots[0], head,
                                    std::clamp<int64_t>(pool.held(problem.slots[0], head), 0,
                                                        problem.format.period)),
                          problem.format, head));
  }
  return states;
}

Tensor after_unrounded(const Calls& steps, delta::PrefillProblem stream, const Tensor& states) {
  const auto joined = [&](const char* name) {
    std::vector<Tensor> rows;
    for (const Call& step : steps) rows.push_back(step.inputs.at(name));
    return concatenate(rows);
  };
  stream.q = joined("q");
  stream.k = joined("k");
  stream.v = joined("v");
  stream.beta = joined("beta");
  if (stream.g) stream.g = joined("g");
  stream.tokens = std::ssize(steps);
  stream.boundaries = {0, stream.tokens};
  stream.initial_state = states;
  return delta::prefill(stream).at("final_state");
}

double relative_error(const Tensor& rounded, const Tensor& exact) {
  double error = 0;
  double signal = 0;
  for (int64_t i = 0; i < exact.size(); ++i) {
    error += std::pow(rounded.get(i) - exact.get(i), 2);
    signal += std::pow(exact.get(i), 2);
  }
  return std::sqrt(error / signal);
}

}  // namespace

bool Drifts::agree() const { return std::abs(kernel - reference) <= reference / 10; }

Drifts measure_drifts(const Call& start, int64_t tokens,
                      const std::function<Results(const Calls&)>& run) {
  const Call first = piece_of(start, problem_of(Phase::decode, start), {0, 0, 1});
  const PoolProblem problem = problem_of(Phase::decode, first);
  Pool kernels = problem.given_pool();
  Pool references = kernels;
  Tensor exact = states_in(problem, kernels);
  const auto pool_in = [&](TensorMap results) {
    results.erase("o");
    return Pool(problem.format, results);
  };
  const int64_t looks = tokens / kTokensBetweenLooks;
  Drifts drifts;
  for (int64_t look = 0; look < looks; ++look) {
    Calls steps;
    for (int64_t i = 0; i < kTokensBetweenLooks; ++i) {
      PoolProblem step = problem_of(
          Phase::decode, steps.emplace_back(random_step(without_pool(first), Random(0)[look][i])));
      step.pool = references;
      references = pool_in(solve(step));
    }
    exact = after_unrounded(steps, problem.tokens, exact);
    steps.front().inputs.insert(kernels.tensors().begin(), kernels.tensors().end());
    kernels = pool_in(run(steps).back());
    drifts.kernel +=
        relative_error(states_in(problem, kernels), exact) / static_cast<double>(looks);
    drifts.reference +=
        relative_error(states_in(problem, references), exact) / static_cast<double>(looks);
  }
  return drifts;
}

std::vector<Property> pool_properties(Phase phase) {
  return {{"batch-invariant", "a sequence gives the same bits in any batch",
           std::bind_front(is_batch_invariant, phase), true},
          phase == Phase::decode
              ? Property{"drift", "a long run drifts within a tenth of what the reference does",
                         drifts_as_the_reference}
              : Property{"interval-invariant",
                         "one call gives the same bits as a call for each interval",
                         is_interval_invariant, true}};
}

}  // namespace assay::pace
