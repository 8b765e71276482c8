#include "assay/cpu/stream/stream.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace assay::delta::cpu {

float dot(const Floats& a, const Floats& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
}

void add_scaled(Floats& to, float factor, const Floats& from) {
  for (size_t i = 0; i < to.size(); ++i) to[i] += factor * from[i];
}

float norm_factor(const Floats& x) { return 1 / std::sqrt(dot(x, x) + 1e-6F); }

Floats row_of(const StridedView& tensor, int64_t row, int64_t head) {
  Floats values(tensor.extent(2));
  for (size_t i = 0; i < values.size(); ++i) values[i] = tensor(row, head, i);
  return values;
}

void store_row(const StridedView& tensor, int64_t row, int64_t head, const Floats& values,
               float factor) {
  for (size_t i = 0; i < values.size(); ++i)
    tensor.store(tensor.offset(row, head, i), factor * values[i]);
}

std::vector<int64_t> boundaries_of(const assay_call& call) {
  const StridedView offsets(call, "cu_seqlens");
  const int64_t tokens = StridedView(call, "q").extent(0);
  if (!offsets) return {0, tokens};
  std::vector<int64_t> boundaries;
  for (int64_t i = 0, least = 0; i < offsets.extent(0); least = boundaries.back(), ++i) {
    boundaries.push_back(std::clamp(static_cast<int64_t>(offsets.load(i)), least, tokens));
  }
  return boundaries;
}

void State::load(const StridedView& states, int64_t index, int64_t head) {
  for (size_t i = 0; states && i < rows_.size(); ++i) {
    for (size_t j = 0; j < rows_[i].size(); ++j) rows_[i][j] = states(index, head, i, j);
  }
}

void State::store(const StridedView& states, int64_t index, int64_t head) const {
  for (size_t i = 0; states && i < rows_.size(); ++i) {
    for (size_t j = 0; j < rows_[i].size(); ++j)
      states.store(states.offset(index, head, i, j), rows_[i][j]);
  }
}

State State::transposed() const {
  State result(std::ssize(rows_.front()), std::ssize(rows_));
  for (size_t i = 0; i < rows_.size(); ++i) {
    for (size_t j = 0; j < rows_[i].size(); ++j) result.rows_[j][i] = rows_[i][j];
  }
  return result;
}

float State::dot(const State& other) const {
  return std::inner_product(rows_.begin(), rows_.end(), other.rows_.begin(), 0.0F, std::plus{},
                            cpu::dot);
}

Floats State::recall(const Floats& x, float factor) const {
  Floats result(rows_.front().size());
  for (size_t i = 0; i < x.size(); ++i) add_scaled(result, x[i], rows_[i]);
  for (float& element : result) element *= factor;
  return result;
}

void State::decay(float factor) {
  for (Floats& row : rows_) {
    for (float& element : row) element *= factor;
  }
}

void State::write(const Floats& key, const Floats& value, float factor) {
  for (size_t i = 0; i < key.size(); ++i) add_scaled(rows_[i], factor * key[i], value);
}

Gates::Gates(const assay_call& call)
    : beta_(call, "beta"),
      g_(call, "g"),
      a_(call, "a"),
      b_(call, "b"),
      a_log_(call, "A_log"),
      dt_bias_(call, "dt_bias"),
      largest_beta_(assay_find_option(&call, "double_beta", 0) != 0 ? 2 : 1) {}

float Gates::beta(int64_t row, int64_t head) const {
  return b_ ? largest_beta_ / (1 + std::exp(-b_(row, head))) : beta_(row, head);
}

float Gates::log_gate(int64_t token, int64_t head) const {
  if (!a_) return g_ ? std::max(g_(token, head), -128.0F) : 0;
  const float x = a_(token, head) + dt_bias_(head);
  return -std::exp(a_log_(head)) * (std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))));
}

Stream::Stream(const assay_call& call, int64_t head)
    : q_(call, "q"),
      k_(call, "k"),
      v_(call, "v"),
      gates_(call),
      head_(head),
      key_head_(head / (v_.extent(1) / k_.extent(1))),
      l2norm_(assay_find_option(&call, "l2norm", 0) != 0),
      scale_(static_cast<float>(assay_find_option(&call, "scale", 1 / std::sqrt(k_.extent(2))))) {}

int64_t Stream::updates() const { return k_.extent(0) / std::max<int64_t>(q_.extent(0), 1); }

std::vector<Floats> Stream::advance(State& state, int64_t token) const {
  state.decay(std::exp(log_gate(token)));
  std::vector<Floats> missing;
  for (int64_t row = token * updates(); row < (token + 1) * updates(); ++row) {
    const Floats k = key(row);
    add_scaled(missing.emplace_back(state.recall(k, -1)), 1, value(row));
    state.write(k, missing.back(), beta(row));
  }
  return missing;
}

Floats Stream::normalised(Floats x) const {
  const float factor = l2norm_ ? norm_factor(x) : 1;
  for (float& element : x) element *= factor;
  return x;
}

}  // namespace assay::delta::cpu
