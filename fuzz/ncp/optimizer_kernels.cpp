#include <algorithm>
#include <cmath>

#include "assay/fuzz/ncp/kernels.h"

namespace assay::fuzz::ncp {
namespace {

Rows newton_schulz(const Job& job, Rows x) {
  const float norm = std::sqrt(job.sum(x.size(), [&](int64_t i) { return x[i] * x[i]; })) + 1e-7F;
  for (float& value : x.values) value /= norm;
  const bool tall = x.count > x.width;
  for (int step = job.has("four-steps") ? 1 : 0; step < 5; ++step) {
    const Rows gram = tall ? job.right_gradient(x, x) : job.product(x, x);
    Rows mix = job.product(gram, gram);
    for (int64_t i = 0; i < mix.size(); ++i) mix[i] = 2.0315F * mix[i] - 4.775F * gram[i];
    const Rows change = tall ? job.product(x, mix) : job.left_gradient(mix, x);
    for (int64_t i = 0; i < x.size(); ++i) x[i] = 3.4445F * x[i] + change[i];
  }
  return x;
}

void muon(const Job& job) {
  Rows weight = job.load("weight");
  Rows buffer = job.load("buffer");
  Rows x = job.load("gradient");
  const float momentum = job.option("momentum");
  const bool nesterov = job.option("nesterov") != 0 && !job.has("nesterov-ignored");
  for (int64_t i = 0; i < x.size(); ++i) {
    buffer[i] = momentum * buffer[i] + x[i];
    x[i] = nesterov ? x[i] + momentum * buffer[i] : buffer[i];
  }
  x = newton_schulz(job, x);
  const auto side =
      static_cast<float>(job.has("scale-of-rows") ? x.count : std::max(x.count, x.width));
  const float size = job.option("update_scale") * std::sqrt(side);
  for (int64_t i = 0; i < x.size(); ++i) {
    weight[i] -= job.option("rate") * (job.option("decay") * weight[i] + size * x[i]);
  }
  job.store("weight", weight);
  job.store("buffer", buffer);
}

void adamw(const Job& job) {
  Rows weight = job.load("weight");
  Rows mean = job.load("mean");
  Rows square = job.load("square");
  const Rows gradient = job.load("gradient");
  const float beta1 = job.option("beta1");
  const float beta2 = job.option("beta2");
  const float epsilon = job.option("epsilon");
  const float step = job.option("step") + (job.has("step-one-more") ? 1.0F : 0.0F);
  for (int64_t i = 0; i < weight.size(); ++i) {
    const float shrink = job.option("decay") * weight[i];
    const float g = gradient[i] + (job.has("coupled-decay") ? shrink : 0);
    mean[i] = beta1 * mean[i] + (1 - beta1) * g;
    square[i] = beta2 * square[i] + (1 - beta2) * g * g;
    const float variance = square[i] / (1 - std::pow(beta2, step));
    const float spread =
        job.has("epsilon-inside") ? std::sqrt(variance + epsilon) : std::sqrt(variance) + epsilon;
    weight[i] -= job.option("rate") * (mean[i] / (1 - std::pow(beta1, step)) / spread +
                                       (job.has("coupled-decay") ? 0 : shrink));
  }
  job.store("weight", weight);
  job.store("mean", mean);
  job.store("square", square);
}

}  // namespace

std::vector<Emulated> optimizer_kernels() {
  return {{"ncp.muon",
           muon,
           {{"four-steps", "the iteration stops one step early"},
            {"nesterov-ignored", "nesterov is accepted and ignored"},
            {"scale-of-rows", "the update is scaled by the rows, not the longer side"}}},
          {"ncp.adamw",
           adamw,
           {{"step-one-more", "the bias correction counts one step too many"},
            {"coupled-decay", "the decay goes through the moments, as in Adam"},
            {"epsilon-inside", "ε is under the root"}}}};
}

}  // namespace assay::fuzz::ncp
