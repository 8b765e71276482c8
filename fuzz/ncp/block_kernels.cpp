#include <algorithm>
#include <cmath>

#include "assay/fuzz/ncp/kernels.h"

namespace assay::fuzz::ncp {
namespace {

// From the gradient of normed ⊙ weight, whatever the groups that were normalised.
void store_norm_gradients(const Job& job, const Normed& normed, const Rows& weight, const Rows& d) {
  Rows d_weight = weight.zeros();
  for (int64_t c = 0; c < d.width; ++c) {
    d_weight[c] =
        job.sum(d.count, [&](int64_t t) { return d(t, c) * normed.rows[t * d.width + c]; });
  }
  Rows d_normed = normed.rows.zeros();
  for (int64_t i = 0; i < d.size(); ++i) d_normed[i] = d[i] * weight[i % d.width];
  job.store("d_weight", d_weight);
  job.store("d_x", normed.gradient(job, d_normed));
}

void norm(const Job& job, bool is_layer_norm) {
  const Normed normed(job, job.load("x"), is_layer_norm);
  const Rows weight = job.load("weight");
  Rows bias = is_layer_norm ? job.load("bias") : weight.zeros();
  if (!job.is_backward()) {
    Rows out = normed.rows;
    for (int64_t i = 0; i < out.size(); ++i) {
      out[i] = out[i] * weight[i % out.width] + bias[i % out.width];
    }
    return job.store("out", out);
  }
  const Rows d = job.upstream("d_out");
  store_norm_gradients(job, normed, weight, d);
  if (!is_layer_norm) return;
  for (int64_t c = 0; c < d.width; ++c)
    bias[c] = job.sum(d.count, [&](int64_t t) { return d(t, c); });
  job.store("d_bias", bias);
}

Rows rotated(const Job& job, Rows x, float direction) {
  const int64_t head = job.extent("x", 2);
  const bool adjacent = job.has("adjacent-pairs");
  for (const auto [begin, end] : job.documents(x.count)) {
    for (int64_t t = begin; t < end; ++t) {
      const auto position = static_cast<float>(job.has("across-documents") ? t : t - begin);
      for (int64_t i = 0; i < x.width / 2; ++i) {
        const int64_t pair = i % (head / 2);
        const int64_t low = i / (head / 2) * head + (adjacent ? 2 * pair : pair);
        const int64_t high = low + (adjacent ? 1 : head / 2);
        const float period =
            std::pow(job.option("base"), static_cast<float>(2 * pair) / static_cast<float>(head));
        const float angle = direction * position / period;
        const float turned = x(t, low) * std::cos(angle) - x(t, high) * std::sin(angle);
        x(t, high) = x(t, high) * std::cos(angle) + x(t, low) * std::sin(angle);
        x(t, low) = turned;
      }
    }
  }
  return x;
}

void norm_rope(const Job& job) {
  const bool per_head = job.option("per_head") != 0 && !job.has("per-head-ignored");
  const Normed normed(job, job.load("x", per_head ? 1 : 2), false);
  const Rows weight = job.load("weight", 2);
  if (job.is_backward()) {
    return store_norm_gradients(job, normed, weight, rotated(job, job.upstream("d_out", 2), -1));
  }
  Rows out(job.extent("x", 0), weight.width);
  for (int64_t i = 0; i < out.size(); ++i) out[i] = normed.rows[i] * weight[i % out.width];
  job.store("out", rotated(job, out, 1));
}

void swiglu(const Job& job) {
  Rows gate = job.load(job.has("swapped") ? "up" : "gate");
  const Rows up = job.load(job.has("swapped") ? "gate" : "up");
  Rows d = job.is_backward() ? job.upstream("d_out") : gate.zeros();
  const float sharpness = job.has("quick-gelu") ? 1.702F : 1;
  Rows out = gate.zeros();
  for (int64_t i = 0; i < gate.size(); ++i) {
    const float open = 1 / (1 + std::exp(-sharpness * gate[i]));
    const float active = gate[i] * open;
    out[i] = active * up[i];
    gate[i] = d[i] * up[i] * (open + sharpness * active * (1 - open));
    d[i] *= active;
  }
  if (!job.is_backward()) return job.store("out", out);
  job.store("d_gate", gate);
  job.store("d_up", d);
}

class Attention {
 public:
  explicit Attention(const Job& job)
      : job_(job),
        heads_(job.extent("q", 1)),
        q_(job.load("q")),
        k_(job.load("k")),
        v_(job.load("v")),
        d_out_(job.is_backward() ? job.upstream("d_out") : q_.zeros()),
        scale_(1 /
               std::sqrt(static_cast<float>(q_.width * (job.has("scale-of-width") ? heads_ : 1)))) {
  }

  void run() {
    const int64_t given = job_.integer("window");
    const int64_t window = given == 0 ? q_.count : given + (job_.has("window-one-more") ? 1 : 0);
    for (const auto [begin, end] : job_.documents(job_.extent("q", 0))) {
      for (int64_t t = begin; t < end; ++t) {
        const int64_t first = std::max(job_.has("across-documents") ? 0 : begin, t - window + 1);
        for (int64_t h = 0; h < heads_; ++h) attend(t * heads_ + h, first * heads_ + h);
      }
    }
    if (!job_.is_backward()) return job_.store("out", out_);
    job_.store("d_q", d_q_);
    job_.store("d_k", d_k_);
    job_.store("d_v", d_v_);
  }

 private:
  // Rows count tokens and heads.
  void attend(int64_t row, int64_t first) {
    const auto key = [&](int64_t j) { return first + j * heads_; };
    const auto dots = [&](const Rows& own, const Rows& others, float factor) {
      Rows result(1, (row - first) / heads_ + 1);
      for (int64_t j = 0; j < result.width; ++j) {
        result[j] = factor *
                    job_.sum(own.width, [&](int64_t c) { return own(row, c) * others(key(j), c); });
      }
      return result;
    };
    const Rows p = softmax(job_, dots(q_, k_, scale_));
    for (int64_t c = 0; c < q_.width; ++c) {
      out_(row, c) = job_.sum(p.width, [&](int64_t j) { return p[j] * v_(key(j), c); });
    }
    if (!job_.is_backward()) return;
    const Rows d = softmax_gradient(job_, p, dots(d_out_, v_, scale_));
    for (int64_t j = 0; j < p.width; ++j) {
      for (int64_t c = 0; c < q_.width; ++c) {
        d_q_(row, c) += d[j] * k_(key(j), c);
        d_k_(key(j), c) += d[j] * q_(row, c);
        d_v_(key(j), c) += p[j] * d_out_(row, c);
      }
    }
  }

  const Job& job_;
  int64_t heads_;
  Rows q_;
  Rows k_;
  Rows v_;
  Rows d_out_;
  float scale_;
  Rows out_ = q_.zeros();
  Rows d_q_ = out_;
  Rows d_k_ = out_;
  Rows d_v_ = out_;
};

}  // namespace

std::vector<Emulated> block_kernels() {
  return {
      {"ncp.rms_norm",
       [](const Job& job) { norm(job, false); },
       {{"epsilon-outside", "ε is added to the root"},
        {"epsilon-on-sum", "ε is added to the sum of squares, not their mean"},
        kNarrowSums}},
      {"ncp.layer_norm",
       [](const Job& job) { norm(job, true); },
       {{"unbiased-variance", "the variance is divided by d − 1"},
        {"one-pass-variance", "the variance is E[x²] − E[x]², which cancels"}}},
      {"ncp.norm_rope",
       norm_rope,
       {{"adjacent-pairs", "channel 2i is paired with 2i + 1"},
        {"per-head-ignored", "per_head is accepted and ignored"},
        kAcrossDocuments}},
      {"ncp.swiglu",
       swiglu,
       {{"swapped", "the two halves change places"}, {"quick-gelu", "the gate is x·σ(1.702x)"}}},
      {"ncp.attention",
       [](const Job& job) { Attention(job).run(); },
       {{"window-one-more", "the window holds one key too many"},
        {"scale-of-width", "the scale comes from all heads' channels"},
        kAcrossDocuments}}};
}

}  // namespace assay::fuzz::ncp
