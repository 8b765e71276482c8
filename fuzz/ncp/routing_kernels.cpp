#include <cmath>
#include <numbers>

#include "assay/fuzz/ncp/kernels.h"

namespace assay::fuzz::ncp {
namespace {

// W₂·GELU(W₁x)
class Router {
 public:
  Router(const Job& job, Rows x)
      : job_(job),
        x_(std::move(x)),
        w1_(job.load("w1")),
        w2_(job.load("w2")),
        inner_(job.product(x_, w1_)),
        slopes_(inner_.zeros()) {
    constexpr float kDensity = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
    for (int64_t i = 0; i < inner_.size(); ++i) {
      const float z = inner_[i];
      const float share = job.has("tanh-gelu")
                              ? (1 + std::tanh(2 * kDensity * (z + 0.044715F * z * z * z))) / 2
                              : std::erfc(-z / std::numbers::sqrt2_v<float>) / 2;
      inner_[i] = z * share;
      slopes_[i] = share + z * kDensity * std::exp(-z * z / 2);
    }
  }

  Rows scores() const { return job_.product(inner_, w2_); }

  // Stores the weights' gradients, and returns that of x.
  Rows backward(const Rows& d_scores) const {
    Rows d = job_.left_gradient(d_scores, w2_);
    for (int64_t i = 0; i < d.size(); ++i) d[i] *= slopes_[i];
    job_.store("d_w2", job_.right_gradient(d_scores, inner_));
    job_.store("d_w1", job_.right_gradient(d, x_));
    return job_.has("router-detached") ? x_.zeros() : job_.left_gradient(d, w1_);
  }

 private:
  const Job& job_;
  Rows x_;
  Rows w1_;
  Rows w2_;
  Rows inner_;
  Rows slopes_;
};

// `weights` is [T, J], and `sources` [J·T, d].
Rows blend(const Job& job, const Rows& weights, const Rows& sources) {
  Rows out(weights.count, sources.width);
  for (int64_t i = 0; i < out.size(); ++i) {
    out[i] = job.sum(weights.width, [&](int64_t j) {
      return weights(i / out.width, j) * sources[j * out.size() + i];
    });
  }
  return out;
}

struct BlendGradients {
  BlendGradients(const Job& job, const Rows& w, const Rows& from, const Rows& d)
      : weights(w.zeros()), sources(from.zeros()) {
    for (int64_t row = 0; row < from.count; ++row) {
      const int64_t t = row % d.count;
      const int64_t j = row / d.count;
      weights(t, j) = job.sum(d.width, [&](int64_t c) { return d(t, c) * from(row, c); });
      for (int64_t c = 0; c < d.width; ++c) sources(row, c) = w(t, j) * d(t, c);
    }
  }

  Rows weights;
  Rows sources;
};

Rows column_sums(const Job& job, const Rows& x, const Rows* factors = nullptr) {
  Rows sums(1, x.width);
  for (int64_t c = 0; c < x.width; ++c) {
    sums[c] = job.sum(
        x.count, [&](int64_t i) { return x(i, c) * (factors != nullptr ? (*factors)(i, c) : 1); });
  }
  return sums;
}

void irc(const Job& job) {
  const Rows states = job.load("states");
  const Rows bias = job.load("bias");
  Rows last(job.extent("states", 1), states.width);
  const int64_t first = job.has("routes-on-input") ? 0 : states.size() - last.size();
  for (int64_t i = 0; i < last.size(); ++i) last[i] = states[first + i];
  const Router router(job, last);
  Rows weights = router.scores();
  for (int64_t i = 0; i < weights.size(); ++i) weights[i] += bias[i % bias.width];
  const bool normalised = job.option("softmax") != 0 && !job.has("softmax-ignored");
  if (normalised) weights = softmax(job, weights);
  if (!job.is_backward()) return job.store("out", blend(job, weights, states));

  BlendGradients d(job, weights, states, job.upstream("d_out"));
  if (normalised) d.weights = softmax_gradient(job, weights, d.weights);
  const Rows d_last = router.backward(d.weights);
  for (int64_t i = 0; i < last.size(); ++i) d.sources[first + i] += d_last[i];
  job.store("d_bias", column_sums(job, d.weights));
  job.store("d_states", d.sources);
}

void crc(const Job& job) {
  Rows target = job.load("target");
  const Rows scale = job.load("scale");
  const Rows gain = job.load("norm_weight");
  const Rows bias = job.load("norm_bias");
  const int64_t width = target.width;
  const Normed normed(job, job.load("sources"), !job.has("uncentred"));
  Rows sources = normed.rows;
  for (int64_t i = 0; i < sources.size(); ++i) {
    sources[i] = sources[i] * gain[i % width] + bias[i % width];
  }
  const Router router(job, target);
  const Rows weights = softmax(job, router.scores());
  const Rows mixed = blend(job, weights, sources);
  if (!job.is_backward()) {
    for (int64_t i = 0; i < target.size(); ++i) target[i] += scale[i % width] * mixed[i];
    return job.store("out", target);
  }

  const Rows d_out = job.upstream("d_out");
  Rows d_mixed = d_out;
  for (int64_t i = 0; i < d_mixed.size(); ++i) d_mixed[i] *= scale[i % width];
  BlendGradients d(job, weights, sources, d_mixed);
  Rows d_target = router.backward(softmax_gradient(job, weights, d.weights));
  for (int64_t i = 0; i < d_target.size(); ++i) d_target[i] += d_out[i];
  job.store("d_target", d_target);
  job.store("d_scale", column_sums(job, d_out, &mixed));
  job.store("d_norm_bias", column_sums(job, d.sources));
  job.store("d_norm_weight", column_sums(job, d.sources, &normed.rows));
  for (int64_t i = 0; i < sources.size(); ++i) d.sources[i] *= gain[i % width];
  job.store("d_sources", normed.gradient(job, d.sources));
}

void attn_res(const Job& job) {
  const Rows sources = job.load("sources");
  const Rows query = job.load("query");
  const Normed normed(job, sources, job.has("centred-keys"));
  const Rows flat = job.product(normed.rows, query);
  Rows scores(job.extent("sources", 1), job.extent("sources", 0));
  const auto place = [&](int64_t row) {
    return row % scores.count * scores.width + row / scores.count;
  };
  for (int64_t row = 0; row < flat.count; ++row) scores[place(row)] = flat[row];
  const Rows weights = softmax(job, scores);
  const Rows& values = job.has("normalised-values") ? normed.rows : sources;
  if (!job.is_backward()) return job.store("out", blend(job, weights, values));

  BlendGradients d(job, weights, values, job.upstream("d_out"));
  const Rows d_scores = softmax_gradient(job, weights, d.weights);
  Rows d_flat = flat.zeros();
  for (int64_t row = 0; row < flat.count; ++row) d_flat[row] = d_scores[place(row)];
  const Rows through_keys = normed.gradient(job, job.left_gradient(d_flat, query));
  for (int64_t i = 0; i < sources.size(); ++i) d.sources[i] += through_keys[i];
  job.store("d_sources", d.sources);
  job.store("d_query", job.right_gradient(d_flat, normed.rows));
}

}  // namespace

std::vector<Emulated> routing_kernels() {
  const Planted tanh_gelu{"tanh-gelu", "GELU is the approximation by tanh"};
  const Planted detached{"router-detached", "no gradient flows back through the router's input",
                         Shows::backward};
  return {{"ncp.irc",
           irc,
           {{"routes-on-input", "the weights come from X_0, not the latest state"},
            {"softmax-ignored", "softmax is accepted and ignored"},
            tanh_gelu,
            detached}},
          {"ncp.crc", crc, {{"uncentred", "the sources get RMSNorm"}, tanh_gelu, detached}},
          {"ncp.attn_res",
           attn_res,
           {{"centred-keys", "the keys get LayerNorm"},
            {"normalised-values", "the values are normalised too"}}}};
}

}  // namespace assay::fuzz::ncp
