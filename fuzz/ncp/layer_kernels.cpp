#include <cmath>

#include "assay/fuzz/ncp/kernels.h"

namespace assay::fuzz::ncp {
namespace {

float sigmoid(const Job& job, float x) {
  return job.has("exp-overflows") ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
}

float silu_slope(const Job& job, float x) {
  const float open = sigmoid(job, x);
  return job.has("slope-of-sigmoid") ? open : open * (1 + x * (1 - open));
}

class Convolution {
 public:
  explicit Convolution(const Job& job) : job_(job) {}

  void run() {
    for (int64_t n = 0; n < std::ssize(sequences_); ++n) {
      for (int64_t t = sequences_[n].begin; t < sequences_[n].end; ++t) {
        for (int64_t c = 0; c < x_.width; ++c) convolve(n, t, c);
      }
      for (int64_t i = 0; i < past_ * x_.width; ++i) keep(n, i / x_.width, i % x_.width);
    }
    if (job_.is_backward()) return store_gradients();
    job_.store("out", out_);
    if (job_.has_tensor("final_state")) job_.store("final_state", final_state_);
  }

 private:
  Rows load_or_zeros(const char* name, int64_t count) const {
    return job_.has_tensor(name) ? job_.load(name) : Rows(count, x_.width);
  }

  // Row t of `x`, which for a row before sequence n lies in `state`.
  float& at(Rows& x, Rows& state, int64_t n, int64_t t, int64_t c) const {
    const int64_t begin = sequences_[n].begin;
    if (t >= (job_.has("across-documents") ? 0 : begin)) return x(t, c);
    return state((job_.has("first-state") ? 1 : n + 1) * past_ + t - begin, c);
  }

  int64_t tap(int64_t j) const { return job_.has("taps-reversed") ? past_ - j : j; }

  void convolve(int64_t n, int64_t t, int64_t c) {
    const float y = bias_[c] + job_.sum(past_ + 1, [&](int64_t j) {
      return weight_(c, tap(j)) * at(x_, state_, n, t - past_ + j, c);
    });
    const bool has_silu = job_.option("silu") != 0;
    out_(t, c) = has_silu ? y * sigmoid(job_, y) : y;
    const float d_y = d_out_(t, c) * (has_silu ? silu_slope(job_, y) : 1);
    d_bias_[c] += d_y;
    for (int64_t j = 0; j <= past_; ++j) {
      d_weight_(c, tap(j)) += d_y * at(x_, state_, n, t - past_ + j, c);
      at(d_x_, d_state_, n, t - past_ + j, c) += d_y * weight_(c, tap(j));
    }
  }

  void keep(int64_t n, int64_t row, int64_t c) {
    const int64_t t = sequences_[n].end - past_ + row;
    if (job_.has("short-loses-state") && t < sequences_[n].begin) return;
    final_state_(n * past_ + row, c) = at(x_, state_, n, t, c);
    at(d_x_, d_state_, n, t, c) += d_final_state_(n * past_ + row, c);
  }

  void store_gradients() const {
    job_.store("d_x", d_x_);
    job_.store("d_weight", d_weight_);
    if (job_.has_tensor("bias")) job_.store("d_bias", d_bias_);
    if (job_.has_tensor("initial_state")) job_.store("d_initial_state", d_state_);
  }

  const Job& job_;
  Rows x_ = job_.load("x");
  Rows weight_ = job_.load("weight");
  int64_t past_ = weight_.width - 1;
  std::vector<Document> sequences_ = job_.documents(x_.count);
  Rows bias_ = load_or_zeros("bias", 1);
  Rows state_ = load_or_zeros("initial_state", std::ssize(sequences_) * past_);
  Rows d_out_ = job_.is_backward() ? job_.upstream("d_out") : x_.zeros();
  Rows d_final_state_ = load_or_zeros("d_final_state", state_.count);
  Rows out_ = x_.zeros();
  Rows final_state_ = state_.zeros();
  Rows d_x_ = out_;
  Rows d_state_ = final_state_;
  Rows d_weight_ = weight_.zeros();
  Rows d_bias_ = bias_.zeros();
};

void gated_norm(const Job& job) {
  Rows gate = job.load("gate");
  Rows x = job.load("x");
  const Rows weight = job.load("weight");
  const bool gates_first = job.has("gate-before-norm");
  const auto factor = [&](int64_t i) { return gate[i] * sigmoid(job, gate[i]); };
  for (int64_t i = 0; gates_first && i < x.size(); ++i) x[i] *= factor(i);
  const Normed normed(job, x, false);
  if (!job.is_backward()) {
    for (int64_t i = 0; i < x.size(); ++i)
      x[i] = normed.rows[i] * weight[i % x.width] * (gates_first ? 1 : factor(i));
    return job.store("out", x);
  }
  const Rows d = job.upstream("d_out");
  Rows d_weight = weight.zeros();
  for (int64_t c = 0; c < x.width; ++c) {
    d_weight[c] = job.sum(
        x.count, [&](int64_t t) { return d(t, c) * normed.rows(t, c) * factor(t * x.width + c); });
  }
  for (int64_t i = 0; i < x.size(); ++i) {
    x[i] = d[i] * weight[i % x.width] * factor(i);
    gate[i] = d[i] * weight[i % x.width] * normed.rows[i] * silu_slope(job, gate[i]);
  }
  job.store("d_x", normed.gradient(job, x));
  job.store("d_gate", gate);
  job.store("d_weight", d_weight);
}

}  // namespace

std::vector<Emulated> layer_kernels() {
  const Planted overflows{"exp-overflows", "the sigmoid is eˣ / (1 + eˣ)"};
  const Planted slope{"slope-of-sigmoid", "SiLU's slope is taken to be its sigmoid",
                      Shows::backward};
  return {{"delta.conv",
           [](const Job& job) { Convolution(job).run(); },
           {{"taps-reversed", "the first tap meets the newest token"},
            {"first-state", "every sequence starts from the first one's state"},
            {"short-loses-state", "a sequence shorter than the state leaves zeros in it"},
            kAcrossDocuments,
            overflows,
            slope}},
          {"delta.gated_norm",
           gated_norm,
           {{"gate-before-norm", "the gate comes before the norm, as in Mamba-2"},
            {"epsilon-outside", "ε is added to the root"},
            kNarrowSums,
            overflows,
            slope}}};
}

}  // namespace assay::fuzz::ncp
