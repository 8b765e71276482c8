#include "assay/properties/delta/swaps.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <span>
#include <utility>

#include "assay/core/parallel.h"

namespace assay::delta {
namespace {

// A chunk's sums of 64 such terms then stay within the 256 that bf16 can count to.
constexpr double kLargestState = 8;
constexpr double kLargestValue = 1;

using Row = std::vector<double>;
using RowPair = std::pair<int64_t, int64_t>;

bool is_small_integer(double x, double largest) {
  return std::abs(x) <= largest && x == std::floor(x);
}

RowPair draw_pair(Random random, int64_t key_dim) {
  const int64_t a = random["a"].below(key_dim);
  return {a, key_dim == 1 ? a : (a + 1 + random["b"].below(key_dim - 1)) % key_dim};
}

void fill_keys(Random random, const PrefillSizes& sizes, int64_t sequence, int64_t head,
               TensorMap& inputs) {
  Tensor& q = inputs.at("q");
  Tensor& k = inputs.at("k");
  const auto start = [&](int64_t row) { return (row * sizes.key_heads + head) * sizes.key_dim; };
  const int64_t first = sizes.boundaries[sequence];
  const Random queries = random["q"][sequence][head];
  const Random keys = random["k"][sequence][head];
  for (int64_t t = 0; t < sizes.length(sequence); ++t) {
    q.set(start(first + t) + queries[t].below(sizes.key_dim), 1);
  }
  for (int64_t row = 0; row < sizes.length(sequence) * sizes.updates; ++row) {
    const auto [a, b] = draw_pair(keys[row], sizes.key_dim);
    k.set(start(first * sizes.updates + row) + a, 1);
    k.set(start(first * sizes.updates + row) + b, -1);
  }
}

// Runs the recurrence, in order to leave out the values that would make the state too large.
void fill_values(Random random, const PrefillSizes& sizes, int64_t index, TensorMap& inputs) {
  const int64_t sequence = index / sizes.value_heads();
  const int64_t head = index % sizes.value_heads();
  const int64_t width = sizes.value_dim;
  Row state(sizes.key_dim * width);
  if (inputs.contains("initial_state")) {
    for (int64_t i = 0; i < sizes.key_dim; ++i) {
      const Random row = random["state"][sequence][head][i];
      for (int64_t j = 0; j < width; ++j)
        state[i * width + j] = static_cast<double>(row[j].below(9) - 4);
    }
    inputs.at("initial_state").write(index * std::ssize(state), state);
  }
  Tensor& v = inputs.at("v");
  Tensor& beta = inputs.at("beta");
  const Random keys = random["k"][sequence][head / sizes.group];
  const Random values = random["v"][sequence][head];
  Row value(width);
  for (int64_t row = 0; row < sizes.length(sequence) * sizes.updates; ++row) {
    const auto [a, b] = draw_pair(keys[row], sizes.key_dim);
    const Random drawn = values[row];
    for (int64_t j = 0; j < width; ++j) {
      double& at_a = state[a * width + j];
      double& at_b = state[b * width + j];
      const auto step = static_cast<double>(drawn[j].below(3) - 1);
      value[j] = std::max(std::abs(at_b + step), std::abs(at_a - step)) <= kLargestState ? step : 0;
      at_b = std::exchange(at_a, at_b + value[j]) - value[j];
    }
    const int64_t at =
        (sizes.boundaries[sequence] * sizes.updates + row) * sizes.value_heads() + head;
    v.write(at * width, value);
    beta.set(at, 1);
  }
}

// Solves one head at a time. A method returns false as soon as the problem proves not to be swaps.
class SwapSolver {
 public:
  SwapSolver(const PrefillProblem& problem, int64_t index)
      : p_(problem),
        index_(index),
        head_(index % problem.value_heads),
        state_(problem.key_dim * problem.value_dim),
        key_(problem.key_dim),
        value_(problem.value_dim) {}

  bool solve(double scale, Tensor& o, Tensor& final_state) {
    Row stored(state_.size());
    if (p_.initial_state) p_.initial_state->read(index_ * std::ssize(stored), stored);
    for (int64_t i = 0; i < std::ssize(stored); ++i) {
      state_[i] = stored[stored_at(i)];
      if (!is_small_integer(state_[i], kLargestState)) return false;
    }
    const int64_t sequence = index_ / p_.value_heads;
    for (int64_t t = p_.boundaries[sequence]; t < p_.boundaries[sequence + 1]; ++t) {
      if (p_.log_gate(t, head_) != 0) return false;
      for (int64_t row = t * p_.updates; row < (t + 1) * p_.updates; ++row) {
        if (!swap(row)) return false;
      }
      if (read_key(p_.q, t) != 1 || position_of(1) == p_.key_dim) return false;
      std::ranges::transform(state_row(position_of(1)), value_.begin(),
                             [&](double x) { return x * scale; });
      o.write((t * p_.value_heads + head_) * p_.value_dim, value_);
    }
    for (int64_t i = 0; i < std::ssize(stored); ++i) stored[stored_at(i)] = state_[i];
    final_state.write(index_ * std::ssize(stored), stored);
    return true;
  }

 private:
  int64_t stored_at(int64_t i) const {
    return p_.conventions.transposed_state ? i % p_.value_dim * p_.key_dim + i / p_.value_dim : i;
  }
  std::span<double> state_row(int64_t row) {
    return std::span(state_).subspan(row * p_.value_dim, p_.value_dim);
  }
  int64_t position_of(double x) const { return std::ranges::find(key_, x) - key_.begin(); }

  // Returns how many of its elements are not 0.
  int64_t read_key(const Tensor& tensor, int64_t row) {
    tensor.read((row * p_.key_heads + p_.key_head(head_)) * p_.key_dim, key_);
    return p_.key_dim - std::ranges::count(key_, 0.0);
  }

  bool swap(int64_t row) {
    if (p_.beta.get(row * p_.value_heads + head_) != 1 || read_key(p_.k, row) != 2) return false;
    if (std::max(position_of(1), position_of(-1)) == p_.key_dim) return false;
    const std::span<double> a = state_row(position_of(1));
    const std::span<double> b = state_row(position_of(-1));
    p_.v.read((row * p_.value_heads + head_) * p_.value_dim, value_);
    bool small = true;
    for (int64_t j = 0; j < p_.value_dim; ++j) {
      b[j] = std::exchange(a[j], b[j] + value_[j]) - value_[j];
      small &= is_small_integer(value_[j], kLargestValue) &&
               std::max(std::abs(a[j]), std::abs(b[j])) <= kLargestState;
    }
    return small;
  }

  const PrefillProblem& p_;
  int64_t index_;
  int64_t head_;
  Row state_;
  Row key_;
  Row value_;
};

}  // namespace

void fill_with_swaps(Random random, const PrefillSizes& sizes, TensorMap& inputs) {
  parallel_for(sizes.sequences() * sizes.key_heads, [&](int64_t index) {
    fill_keys(random, sizes, index / sizes.key_heads, index % sizes.key_heads, inputs);
  });
  parallel_for(sizes.sequences() * sizes.value_heads(),
               [&](int64_t index) { fill_values(random, sizes, index, inputs); });
}

std::optional<TensorMap> solve_swaps(const PrefillProblem& problem) {
  if (problem.l2norm || problem.tokens == 0 || problem.beta.get(0) != 1) return std::nullopt;
  const double scale = problem.scale.value_or(1 / std::sqrt(static_cast<double>(problem.key_dim)));
  int exponent = 0;
  // The exponent's limit keeps the product within fp16's normal numbers.
  const bool scales_exactly = std::frexp(scale, &exponent) == 0.5 && std::abs(exponent) <= 10;
  Tensor o(scales_exactly ? problem.v.dtype() : DType::fp64, problem.output_shape());
  Tensor final_state(DType::fp32, problem.state_shape());
  std::atomic<bool> solved = true;
  parallel_for(problem.sequences() * problem.value_heads, [&](int64_t index) {
    if (solved && !SwapSolver(problem, index).solve(scale, o, final_state)) solved = false;
  });
  if (!solved) return std::nullopt;
  return TensorMap{{"o", o}, {"final_state", final_state}};
}

}  // namespace assay::delta
