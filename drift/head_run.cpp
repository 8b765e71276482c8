#include "assay/drift/head_run.h"

#include <algorithm>
#include <cmath>

#include "assay/reference/pace/schedule.h"

namespace assay::pace::drift {
namespace {

double squared_length(std::span<const double> x) {
  double sum = 0;
  for (const double entry : x) sum += entry * entry;
  return sum;
}

void multiply(std::span<double> x, double factor) {
  for (double& entry : x) entry *= factor;
}

void round_each_to_bf16(std::span<double> x) {
  for (double& entry : x) entry = round_to_bf16(static_cast<float>(entry));
}

void round_vector(std::span<double> x, int bits) {
  if (bits == kUnrounded) return;
  const auto [codes, scale] = pace::round_vector(std::vector<float>(x.begin(), x.end()), bits);
  for (size_t i = 0; i < x.size(); ++i) x[i] = codes[i] * scale;
}

}  // namespace

std::vector<float> round_trip(std::span<const double> state, const StateShape& shape,
                              const Quantizer& quantizer, std::span<const int> row_bits) {
  const std::vector<float> narrow(state.begin(), state.end());
  return dequantize(quantize(narrow, shape, quantizer, row_bits), shape, quantizer, row_bits);
}

HeadRun::HeadRun(const Sequence& sequence, int64_t head, const Emulation& emulation)
    : sequence_(sequence),
      head_(head),
      scheme_(emulation.scheme),
      prompt_(emulation.prompt),
      quantizer_(emulation.format.of_head(head)),
      row_bits_(emulation.format.row_bits(head)),
      query_(sequence.call->key_dim),
      key_(query_.size()),
      value_(sequence.call->value_dim),
      correction_(value_.size()),
      output_(value_.size()),
      state_(key_.size() * value_.size()) {
  const delta::PrefillProblem& call = *sequence.call;
  if (scheme_.wide == Wide::heads && emulation.format.wide_heads[head])
    quantizer_.rotate |= scheme_.rotate_wide;
  if (call.initial_state)
    call.initial_state->read((sequence.index * call.value_heads + head) * std::ssize(state_),
                             state_);
}

bool HeadRun::advance() {
  if (at_end()) return false;
  const bool decoding = done_ >= prompt_;
  read_token(decoding || scheme_.round_prompt);
  update();
  if (++done_ % (decoding ? scheme_.period : kPrefillPeriod) == 0) round_state();
  return true;
}

void HeadRun::read_token(bool round_vectors) {
  const delta::PrefillProblem& call = *sequence_.call;
  const int64_t token = call.boundaries[sequence_.index] + done_;
  const int64_t key_row = token * call.key_heads + call.key_head(head_);
  const int64_t value_row = token * call.value_heads + head_;
  call.q.read(key_row * call.key_dim, query_);
  call.k.read(key_row * call.key_dim, key_);
  call.v.read(value_row * call.value_dim, value_);
  beta_ = call.beta.get(value_row);
  decay_ = std::exp(call.log_gate(token, head_));

  const double before = squared_length(key_);
  if (round_vectors) {
    round_vector(key_, scheme_.key_bits);
    round_vector(value_, scheme_.value_bits);
  }
  const double after = squared_length(key_);
  if (call.l2norm) {
    multiply(query_, 1 / std::sqrt(squared_length(query_) + call.conventions.epsilon));
    multiply(key_, 1 / std::sqrt(after + call.conventions.epsilon));
  } else if (after > 0) {
    // The model normalised this key itself, and would do so after the rounding.
    multiply(key_, std::sqrt(before / after));
  }
  multiply(query_, call.scale.value_or(1 / std::sqrt(static_cast<double>(call.key_dim))));
}

// u = β (v − a Sᵀk);  S = a S + k uᵀ;  o = Sᵀq
void HeadRun::update() {
  const size_t columns = value_.size();
  const double a = decay_;
  double* u = correction_.data();
  double* o = output_.data();
  std::fill_n(u, columns, 0);
  for (size_t k = 0; k < key_.size(); ++k) {
    const double* row = &state_[k * columns];
    const double key = key_[k];
    for (size_t v = 0; v < columns; ++v) u[v] += key * row[v];
  }
  for (size_t v = 0; v < columns; ++v) u[v] = beta_ * (value_[v] - a * u[v]);
  std::fill_n(o, columns, 0);
  for (size_t k = 0; k < key_.size(); ++k) {
    double* row = &state_[k * columns];
    const double key = key_[k];
    const double query = query_[k];
    for (size_t v = 0; v < columns; ++v) {
      row[v] = a * row[v] + key * u[v];
      o[v] += query * row[v];
    }
  }
}

void HeadRun::round_state() {
  if (scheme_.state == StateType::fp32) {
    for (double& entry : state_) entry = static_cast<float>(entry);
  } else if (scheme_.state == StateType::bf16) {
    round_each_to_bf16(state_);
  } else if (scheme_.state == StateType::integer) {
    const StateShape shape{std::ssize(key_), std::ssize(value_)};
    std::ranges::copy(round_trip(state_, shape, quantizer_, row_bits_), state_.begin());
  }
}

}  // namespace assay::pace::drift
