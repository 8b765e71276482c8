// A cascade of permutation-reset automata, which can recognise any regular language.
//
// A level's state is one column with a 1 in that state's row. Swaps permute it. A gate that
// forgets everything, and then a write, set it.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "assay/core/error.h"
#include "assay/reference/delta/theory/constructions.h"

namespace assay::delta {
namespace {

constexpr double kForget = -128;

// The states of every level after each symbol, with those before the first in front.
using History = std::vector<Integers>;
using FollowLevel =
    std::function<Integers(const CascadeLevel&, const std::vector<Integers>& transitions)>;

Step step_of(const Integers& transition, int64_t states) {
  Step step;
  if (std::ranges::is_permutation(transition, identity_on(states))) {
    for (const Swap& swap : swaps_of(transition)) step.updates.push_back(swap_update(states, swap));
    return step;
  }
  if (std::ssize(transition) != states || std::ranges::count(transition, transition[0]) != states ||
      transition[0] < 0 || transition[0] >= states) {
    reject("[{}] is no permutation or reset of {} states", fmt::join(transition, ", "), states);
  }
  return {{{unit_vector(states, transition[0]), 1, {1}}}, kForget};
}

Integers by_table(const CascadeLevel& level, const std::vector<Integers>& transitions) {
  Integers states;
  states.reserve(transitions.size());
  for (const Integers& transition : transitions) {
    states.push_back(transition.at(states.empty() ? level.start : states.back()));
  }
  return states;
}

Integers by_layer(const Solver& solve, const CascadeLevel& level,
                  const std::vector<Integers>& transitions) {
  Program program{Points(level.states, {0}), {}};
  program.initial_state.at(level.start) = {1};
  for (int64_t state = 0; state < level.states; ++state)
    program.query.push_back(static_cast<double>(state));
  for (const Integers& transition : transitions)
    program.steps.push_back(step_of(transition, level.states));
  Integers states;
  for (const Point& output : solve(program).outputs) {
    const bool is_state = output[0] > -0.5 && output[0] < static_cast<double>(level.states) - 0.5;
    states.push_back(is_state ? std::lround(output[0]) : -1);
  }
  return states;
}

Integers run_levels(const std::vector<CascadeLevel>& levels, const Integers& word,
                    const FollowLevel& follow) {
  History history(word.size() + 1);
  Integers answers(word.size());
  int64_t digit = 1;
  for (const CascadeLevel& level : levels) {
    std::vector<Integers> transitions(word.size());
    for (size_t t = 0; t < word.size(); ++t) transitions[t] = level.transition(word[t], history[t]);
    const Integers states = follow(level, transitions);
    history.front().push_back(level.start);
    for (size_t t = 0; t < word.size(); ++t) {
      history[t + 1].push_back(std::max<int64_t>(states[t], 0));
      answers[t] = std::min(answers[t], states[t]) < 0 ? -1 : answers[t] + digit * states[t];
    }
    digit *= level.states;
  }
  return answers;
}

}  // namespace

Construction cascade(int64_t symbols, const std::vector<CascadeLevel>& levels) {
  int64_t size = 2;
  for (const CascadeLevel& level : levels) {
    if (level.start < 0 || level.start >= level.states) {
      reject("a level starts in state {}, but has {} states", level.start, level.states);
    }
    size = std::max(size, level.states);
  }
  return {.symbols = symbols,
          .updates = size - 1,
          .size = size,
          .answers = [=](const Integers& word) { return run_levels(levels, word, by_table); },
          .run =
              [=](const Integers& word, const Solver& solve) {
                return run_levels(levels, word, std::bind_front(by_layer, solve));
              }};
}

}  // namespace assay::delta
