#include "assay/properties/delta/programs.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "assay/properties/stream/inputs.h"
#include "assay/properties/stream/slices.h"
#include "assay/reference/delta/prefill.h"

namespace assay::delta {
namespace {

using namespace std::string_literals;

int64_t tokens_per_step(const Program& program, int64_t updates) {
  int64_t most = 1;
  for (const Step& step : program.steps) most = std::max(most, std::ssize(step.updates));
  return (most + updates - 1) / updates;
}

// `row` counts the runs along the last axis.
void write_point(const Point& point, Tensor& tensor, int64_t row) {
  const int64_t width = tensor.shape().back();
  tensor.write(row * width, std::span(point).first(std::min(width, std::ssize(point))));
}

Point read_point(const Tensor& tensor, int64_t row, int64_t width, double factor) {
  Point point(width);
  tensor.read(row * tensor.shape().back(), point);
  for (double& element : point) element *= factor;
  return point;
}

}  // namespace

// NOLINTNEXTLINE(misc-const-correctness): the call is written through the problem, which shares it.
void write_program(const Program& program, int64_t sequence, int64_t key_head, Call& call) {
  PrefillProblem p = problem_of(call);
  const int64_t spread = tokens_per_step(program, p.updates);
  const int64_t tokens = std::min(p.length(sequence), spread * std::ssize(program.steps));
  const int64_t group = p.value_heads / p.key_heads;
  for (int64_t head = key_head * group; head < (key_head + 1) * group; ++head) {
    const int64_t rows = std::min(p.key_dim, std::ssize(program.initial_state));
    for (int64_t i = 0; p.initial_state && i < rows; ++i) {
      write_point(program.initial_state[i], *p.initial_state,
                  (sequence * p.value_heads + head) * p.key_dim + i);
    }
    for (int64_t t = 0; t < tokens; ++t) {
      const Step& step = program.steps[t / spread];
      const int64_t token = p.boundaries[sequence] + t;
      write_point(program.query, p.q, token * p.key_heads + key_head);
      if (p.g && t % spread == 0) p.g->set(token * p.value_heads + head, step.log_gate);
      const int64_t done = t % spread * p.updates;
      for (int64_t j = 0; j < std::min(p.updates, std::ssize(step.updates) - done); ++j) {
        const Update& update = step.updates[done + j];
        const int64_t row = token * p.updates + j;
        write_point(update.key, p.k, row * p.key_heads + key_head);
        write_point(update.value, p.v, row * p.value_heads + head);
        p.beta.set(row * p.value_heads + head, update.beta);
      }
    }
  }
}

Solver solver_for(const Settings& knobs, const RunCall& run) {
  return [=](const Program& program) {
    const int64_t spread = tokens_per_step(program, knobs.integer("updates"));
    const Integers lengths{spread * std::ssize(program.steps)};
    Call call = blank_prefill(knobs.with({{"lengths", lengths}, {"repeats", int64_t{1}}}));
    write_program(program, 0, 0, call);
    const TensorMap outputs = run(call);

    const PrefillProblem p = problem_of(call);
    const double factor = (p.l2norm ? std::sqrt(dot(program.query, program.query)) : 1) /
                          p.scale.value_or(1 / std::sqrt(static_cast<double>(p.key_dim)));
    const int64_t width = std::ssize(program.initial_state.front());
    ProgramResult result;
    for (int64_t token = spread - 1; token < p.tokens; token += spread) {
      result.outputs.push_back(read_point(outputs.at("o"), token * p.value_heads, width, factor));
    }
    for (int64_t i = 0; i < std::ssize(program.initial_state); ++i) {
      result.final_state.push_back(read_point(outputs.at("final_state"), i, width, 1));
    }
    return result;
  };
}

Solver reference_solver() {
  return [](const Program& program) {
    const Settings knobs{{"dtype", "fp64"s},
                         {"beta_type", "input"s},
                         {"key_dim", std::ssize(program.initial_state)},
                         {"value_dim", std::ssize(program.initial_state.front())},
                         {"key_heads", int64_t{1}},
                         {"group", int64_t{1}},
                         {"updates", tokens_per_step(program, 1)},
                         {"packed", false},
                         {"gate", true},
                         {"initial_state", true},
                         {"l2norm", false},
                         {"scale", 1.0}};
    return solver_for(knobs, [](const Call& call) { return prefill(problem_of(call)); })(program);
  };
}

}  // namespace assay::delta
