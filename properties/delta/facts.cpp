#include "assay/properties/delta/facts.h"

#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "assay/properties/delta/prefill.h"
#include "assay/properties/delta/programs.h"
#include "assay/properties/engine/tester.h"
#include "assay/properties/stream/workloads.h"
#include "assay/reference/delta/theory/spectrum.h"

namespace assay::delta {
namespace {

constexpr int64_t kSize = 4;
using State = Subject::State;

// --- Drawing. Every number but the reference's keys is a short binary fraction.

double sixteenths(int low, int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1)) / 16.0;
}

double any_beta() { return sixteenths(0, 32); }
double any_gate() { return sixteenths(-8, 0); }

Point any_point() {
  Point point(kSize);
  for (double& x : point) x = sixteenths(-32, 32);
  return point;
}

Points any_state() { return {any_point(), any_point(), any_point(), any_point()}; }

Point any_key(const Subject& subject) {
  Point key = any_point();
  if (subject.rounds_inputs && key[0] > 1)
    return unit_vector(kSize, std::lround(std::abs(key[1]) * 16) % kSize);
  for (double& x : key) x = subject.rounds_inputs ? std::copysign(1.0, x) : x + 1.0 / 32;
  const double length = std::sqrt(dot(key, key));
  for (double& x : key) x /= length;
  return key;
}

// The key turned by a quarter in two planes.
Point orthogonal_to(const Point& key) { return {-key[1], key[0], -key[3], key[2]}; }

Step any_step(const Subject& subject, const std::function<double()>& beta) {
  Step step;
  step.updates.resize(*rc::gen::element(1, 2, 3));
  for (Update& update : step.updates) update = {any_key(subject), beta()};
  return step;
}

// --- Small matrices.

template <class Element>
Points matrix(Element element) {
  Points rows(kSize, Point(kSize));
  for (int64_t i = 0; i < kSize * kSize; ++i)
    rows[i / kSize][i % kSize] = element(i / kSize, i % kSize);
  return rows;
}

Points times(const Points& a, const Points& b) {
  return matrix(
      [&](int64_t i, int64_t j) { return dot(a[i], {b[0][j], b[1][j], b[2][j], b[3][j]}); });
}

Points plus(const Points& a, double factor, const Points& b) {
  return matrix([&](int64_t i, int64_t j) { return a[i][j] + factor * b[i][j]; });
}

Points outer(const Point& a, const Point& b) {
  return matrix([&](int64_t i, int64_t j) { return a[i] * b[j]; });
}

Points factor_of(const Update& update) {
  return plus(identity_matrix(kSize), -update.beta, outer(update.key, update.key));
}
double trace(const Points& a) { return a[0][0] + a[1][1] + a[2][2] + a[3][3]; }

Tensor tensor_of(const Points& rows) {
  Tensor tensor(DType::fp64, {kSize, kSize});
  for (int64_t i = 0; i < kSize; ++i) tensor.write(i * kSize, rows[i]);
  return tensor;
}

double distance(const Points& a, const Points& b) {
  double largest = 0;
  for (const double x : tensor_of(plus(a, -1, b)).values())
    largest = std::abs(x) <= largest ? largest : std::abs(x);
  return largest;
}

State after(const Subject& subject, const Points& start, const std::vector<Step>& steps) {
  return subject.final_state({start, unit_vector(kSize, 0), steps});
}

// With no values, the state that starts as I becomes the product of the factors.
State transition(const Subject& subject, const std::vector<Step>& steps) {
  return after(subject, identity_matrix(kSize), steps);
}

// --- The facts.

void is_a_gradient_step(const Subject& subject) {
  const Points start = any_state();
  const Update update{any_key(subject), *rc::gen::element(1.0, any_beta()), any_point()};
  const auto [state, slack] = after(subject, start, {{{update}}});
  // The gradient of ½‖Sᵀk − v‖² is k (Sᵀk − v)ᵀ.
  const Points along = outer(update.key, update.key);
  const Points target = outer(update.key, update.value);
  RC_ASSERT(distance(state, plus(start, -update.beta, plus(times(along, start), -1, target))) <=
            slack);
  if (update.beta == 1) RC_ASSERT(distance(times(along, state), target) <= kSize * slack);
  const Points across = outer(orthogonal_to(update.key), orthogonal_to(update.key));
  RC_ASSERT(distance(times(across, state), times(across, start)) <= kSize * slack);
}

void composes_two_updates(const Subject& subject) {
  const Points start = any_state();
  const Update first{any_key(subject), any_beta(), any_point()};
  const Update second{any_key(subject), any_beta(), any_point()};
  const double gate = any_gate();
  const auto [state, slack] = after(subject, start, {{{first, second}, gate}});
  const Points written = plus(plus(matrix([](int64_t, int64_t) { return 0.0; }), first.beta,
                                   times(factor_of(second), outer(first.key, first.value))),
                              second.beta, outer(second.key, second.value));
  RC_ASSERT(distance(state, plus(written, std::exp(gate),
                                 times(times(factor_of(second), factor_of(first)), start))) <=
            slack);
}

void changes_as_many_directions_as_updates(const Subject& subject) {
  const Step step = any_step(subject, any_beta);
  const auto [a, slack] = transition(subject, {step});
  RC_ASSERT(
      singular_values(tensor_of(plus(a, -1, identity_matrix(kSize)))).at(step.updates.size()) <=
      kSize * slack);
}

void keeps_the_norm_bound(const Subject& subject) {
  std::vector<Step> steps(*rc::gen::element(1, 2, 5));
  double bound = 1;
  for (Step& step : steps) {
    step = any_step(subject, any_beta);
    bound *= std::exp(step.log_gate = any_gate());
  }
  const auto [a, slack] = transition(subject, steps);
  RC_ASSERT(singular_values(tensor_of(a)).front() <= bound + kSize * slack);
}

void keeps_states_from_moving_apart(const Subject& subject) {
  const bool reflects = *rc::gen::arbitrary<bool>();
  std::vector<Step> steps(3);
  for (Step& step : steps) {
    step = any_step(subject, [&] { return reflects ? 2 : any_beta(); });
    step.log_gate = reflects ? 0 : any_gate();
    for (Update& update : step.updates) update.value = any_point();
  }
  const Points a = any_state();
  const Points b = any_state();
  const State from_a = after(subject, a, steps);
  const State from_b = after(subject, b, steps);
  const double growth = singular_values(tensor_of(plus(from_a.rows, -1, from_b.rows))).front() -
                        singular_values(tensor_of(plus(a, -1, b))).front();
  RC_ASSERT((reflects ? std::abs(growth) : growth) <= kSize * (from_a.slack + from_b.slack));
}

void is_not_additive(const Subject& subject) {
  const Update reflection{any_key(subject), 2};
  const auto [a, slack] = transition(subject, {{{reflection, reflection}}});
  RC_ASSERT(distance(a, identity_matrix(kSize)) <= slack);
  // I − 4kkᵀ takes k to −3k.
  const Points along = outer(reflection.key, reflection.key);
  RC_ASSERT(distance(times(factor_of({reflection.key, 4}), along), plus(along, -4, along)) <=
            1e-12);
}

// The other two eigenvalues are 1. Traces of A and A² then give the sum and the product of the
// pair.
void has_the_eigenvalues(const Subject& subject) {
  const Update first{any_key(subject), any_beta()};
  const Update second{any_key(subject), any_beta()};
  const auto [a, slack] = transition(subject, {{{first, second}}});
  const double tau = 2 - first.beta - second.beta +
                     first.beta * second.beta * std::pow(dot(first.key, second.key), 2);
  const double delta = (1 - first.beta) * (1 - second.beta);
  RC_ASSERT(std::abs(trace(a) - 2 - tau) <= kSize * slack);
  RC_ASSERT(std::abs(trace(times(a, a)) - 2 - (tau * tau - 2 * delta)) <=
            3 * kSize * kSize * slack);
  if (tau * tau < 4 * delta - 1e-12) RC_ASSERT(std::min(first.beta, second.beta) > 1);
}

void merges_equal_keys(const Subject& subject) {
  const Update first{any_key(subject), any_beta()};
  const Update second{first.key, any_beta()};
  const auto [a, slack] = transition(subject, {{{first, second}}});
  RC_ASSERT(distance(a, factor_of({first.key,
                                   first.beta + second.beta - first.beta * second.beta})) <= slack);
}

// Real eigenvalues, then, even with both β above 1.
void commutes_orthogonal_keys(const Subject& subject) {
  const Update first{any_key(subject), any_beta()};
  const Update second{orthogonal_to(first.key), any_beta()};
  const auto [a, slack] = transition(subject, {{{first, second}}});
  RC_ASSERT(distance(a, times(factor_of(first), factor_of(second))) <= slack);
}

void counts_modulo_three(const Subject& subject) {
  // Both second keys are at 60° to the first.
  const Point second =
      subject.rounds_inputs ? Point(kSize, 0.5) : Point{0.5, std::numbers::sqrt3 / 2, 0, 0};
  const int turns = *rc::gen::inRange(1, 10);
  const auto [a, slack] =
      transition(subject, std::vector<Step>(turns, {{{unit_vector(kSize, 0)}, {second}}}));
  // A turn by θ has trace 2 + 2 cos θ here.
  RC_ASSERT(std::abs(trace(a) - (turns % 3 == 0 ? 4 : 1)) <= kSize * slack);
}

// From a state of zeros, each update adds a direction at most.
void bounds_the_effective_rank(const Subject& subject) {
  Step step = any_step(subject, [] { return sixteenths(8, 32); });
  for (Update& update : step.updates) update.value = any_point();
  const auto [state, slack] = after(subject, Points(kSize, Point(kSize)), {step});
  const std::vector<double> values = singular_values(tensor_of(state));
  RC_PRE(values.front() > 0);
  RC_ASSERT(values.at(step.updates.size()) <= kSize * slack);
  const double rank = effective_rank(tensor_of(state));
  RC_ASSERT(rank >= 1 - 1e-12);
  RC_ASSERT(rank <=
            static_cast<double>(std::ranges::count_if(values, [](double x) { return x > 0; })) +
                1e-12);
  RC_ASSERT(std::abs(effective_rank(tensor_of(plus(state, 6, state))) - rank) <= 1e-9);
}

}  // namespace

Subject Subject::reference() {
  return {
      [](const Program& program) { return State{reference_solver()(program).final_state, 1e-12}; },
      false};
}

Subject Subject::kernel(const Target& target) {
  const auto final_state = [&target](const Program& program) {
    const Settings knobs = prefill_workloads().front().knobs.with({{"key_dim", int64_t{64}},
                                                                   {"value_dim", int64_t{64}},
                                                                   {"key_heads", int64_t{1}},
                                                                   {"group", int64_t{1}},
                                                                   {"updates", int64_t{3}},
                                                                   {"initial_state", true}});
    LocalRunner runner(target);
    const auto state_by = [&](const std::function<Results(const Calls&)>& solve) {
      return solver_for(knobs, [&](const Call& call) { return solve({call}).front(); })(program)
          .final_state;
    };
    const Points truth = reference_solver()(program).final_state;
    double error =
        unit_roundoff(DType::fp32) * std::max(1.0, distance(truth, Points(kSize, Point(kSize))));
    for (int model = 0; model < prefill_operation().models; ++model) {
      const auto by_model = [&](const Calls& calls) {
        return prefill_operation().model(calls, target.declaration.precision, model);
      };
      error = std::max(error, distance(state_by(by_model), truth));
    }
    return State{state_by([&](const Calls& calls) { return Tester(target, runner).run({calls}); }),
                 kBudgetLimit * error};
  };
  return {final_state, true};
}

const std::map<std::string, std::function<void(const Subject&)>>& facts() {
  static const std::map<std::string, std::function<void(const Subject&)>> all{
      {"gradient-step", is_a_gradient_step},
      {"two-updates", composes_two_updates},
      {"rank", changes_as_many_directions_as_updates},
      {"norm-bound", keeps_the_norm_bound},
      {"distance", keeps_states_from_moving_apart},
      {"not-additive", is_not_additive},
      {"eigenvalues", has_the_eigenvalues},
      {"equal-keys", merges_equal_keys},
      {"orthogonal-keys", commutes_orthogonal_keys},
      {"rotation", counts_modulo_three},
      {"effective-rank", bounds_the_effective_rank}};
  return all;
}

}  // namespace assay::delta
