#include <algorithm>
#include <array>

#include "assay/core/dtype.h"
#include "assay/fuzz/ncp/kernels.h"

namespace assay::fuzz::ncp {
namespace {

// A plugin gets a word as its place in the list: equation, algorithm, element.
float divisor(const Job& job, int64_t terms, int64_t segments, int64_t width) {
  const std::array<int64_t, 3> each{1, job.has("segments-lost") ? 1 : segments, width};
  return static_cast<float>(std::max<int64_t>(terms * each.at(job.integer("normalization")), 1));
}

void concept_loss(const Job& job) {
  const Rows predicted = job.load("predicted");
  const Rows concepts = job.load("concepts");
  const int64_t span = job.integer("span");
  Rows gaps = predicted.zeros();
  int64_t terms = 0;
  int64_t row = 0;
  for (const auto [begin, end] : job.documents(predicted.count * span)) {
    for (int64_t left = (end - begin) / span; left > 0; --left, ++row) {
      if (job.has("across-documents") ? row + 1 == predicted.count : left == 1) continue;
      ++terms;
      for (int64_t c = 0; c < gaps.width; ++c) {
        gaps(row, c) = predicted(row, c) - concepts(row + (job.has("unshifted") ? 0 : 1), c);
      }
    }
  }
  const float count =
      divisor(job, job.has("counts-all") ? gaps.count : terms, job.integer("segments"), gaps.width);
  if (!job.is_backward()) {
    return job.store("loss",
                     job.sum(gaps.size(), [&](int64_t i) { return gaps[i] * gaps[i]; }) / count);
  }
  const float factor = 2 * job.upstream("d_loss")[0] / count;
  for (float& gap : gaps.values) gap *= factor;
  job.store("d_predicted", gaps);
}

void vq_loss(const Job& job) {
  const Rows concepts = job.load("concepts");
  const Rows codebook = job.load("codebook");
  const Rows index = job.load("index");
  const int64_t w = codebook.width;
  const auto place = [&](int64_t i) {
    const int64_t segment = job.has("one-codebook") ? 0 : i / w % index.width;
    return (segment * job.extent("codebook", 1) + static_cast<int64_t>(index[i / w])) * w + i % w;
  };
  const auto gap = [&](int64_t i) { return codebook[place(i)] - concepts[i]; };
  const bool committed =
      job.is_backward() ? job.has("commitment-moves") : !job.has("no-commitment");
  const float factor = (1 + (committed ? job.option("commitment") : 0)) /
                       divisor(job, concepts.count, index.width, concepts.width);
  if (!job.is_backward()) {
    return job.store("loss",
                     factor * job.sum(concepts.size(), [&](int64_t i) { return gap(i) * gap(i); }));
  }
  Rows d_codebook = codebook.zeros();
  const float slope = 2 * factor * job.upstream("d_loss")[0];
  for (int64_t i = 0; i < concepts.size(); ++i) {
    float& entry = d_codebook[place(i)];
    entry = slope * gap(i) + (job.has("last-writer-wins") ? 0 : entry);
  }
  job.store("d_codebook", d_codebook);
}

// Stores the loss, or returns the logits' gradient.
Rows token_loss(const Job& job, const Rows& logits) {
  const Rows labels = job.load("labels");
  const int64_t ahead = job.integer("ahead") * (job.has("shifted-twice") ? 2 : 1);
  std::vector<int64_t> targets(logits.count, -1);
  float count = 0;
  for (const auto [begin, end] : job.documents(logits.count)) {
    const int64_t limit = job.has("across-documents") ? logits.count : end;
    for (int64_t p = begin; p < end && p + ahead < limit; ++p) {
      targets[p] = static_cast<int64_t>(labels[p + ahead]);
      count += targets[p] >= 0 || job.has("counts-ignored") ? 1 : 0;
    }
  }
  if (!job.has("nan-when-empty")) count = std::max(count, 1.0F);
  if (!job.is_backward()) {
    const float total = job.sum(logits.count, [&](int64_t p) {
      return targets[p] < 0 ? 0 : log_sum_exp(job, logits, p) - logits(p, targets[p]);
    });
    job.store("loss", total / count);
    return {0, 0};
  }
  Rows d = softmax(job, logits);
  const float factor = job.upstream("d_loss")[0] / count;
  for (int64_t i = 0; i < d.size(); ++i) {
    const int64_t target = targets[i / d.width];
    d[i] = target < 0 ? 0 : (d[i] - (i % d.width == target ? 1.0F : 0.0F)) * factor;
  }
  return d;
}

void cross_entropy(const Job& job) {
  const Rows d = token_loss(job, job.load("logits"));
  if (job.is_backward()) job.store("d_logits", d);
}

void head_loss(const Job& job) {
  const Rows hidden = job.load("hidden");
  const Rows weight = job.load("weight");
  Rows logits = job.product(hidden, weight);
  for (float& z : logits.values) z = job.has("narrow-logits") ? round_to_bf16(z) : z;
  const Rows d = token_loss(job, logits);
  if (!job.is_backward()) return;
  job.store("d_hidden", job.left_gradient(d, weight));
  job.store("d_weight", job.right_gradient(d, hidden));
}

}  // namespace

std::vector<Emulated> loss_kernels() {
  const Planted segments_lost{"segments-lost", "Algorithm 1 lacks its 1/S"};
  const Planted shifted_twice{"shifted-twice", "the labels are shifted twice"};
  const Planted counts_ignored{"counts-ignored", "ignored labels stay in the count"};
  return {{"ncp.concept_loss",
           concept_loss,
           {{"unshifted", "a prediction is scored against its own concept"},
            {"counts-all", "the mean is over M terms, not M − 1"},
            segments_lost,
            kAcrossDocuments}},
          {"ncp.vq_loss",
           vq_loss,
           {{"one-codebook", "every segment reads the first one's codewords"},
            segments_lost,
            {"no-commitment", "commitment is accepted and ignored", Shows::forward},
            {"commitment-moves", "the commitment term moves the codewords", Shows::backward},
            {"last-writer-wins", "a codeword gets the gradient of one concept", Shows::backward}}},
          {"ncp.cross_entropy",
           cross_entropy,
           {shifted_twice,
            counts_ignored,
            kAcrossDocuments,
            kPhantomColumns,
            kNoMaximum,
            {"nan-when-empty", "a loss with no terms is 0/0", Shows::forward}}},
          {"ncp.head_loss",
           head_loss,
           {shifted_twice, counts_ignored, {"narrow-logits", "the logits pass through bf16"}}}};
}

}  // namespace assay::fuzz::ncp
