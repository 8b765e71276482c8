#include <algorithm>
#include <cmath>

#include "assay/core/dtype.h"
#include "assay/fuzz/ncp/kernels.h"

namespace assay::fuzz::ncp {
namespace {

void pool(const Job& job) {
  const Rows hidden = job.load("hidden");
  const int64_t span = job.integer("span");
  const auto divisor = static_cast<float>(job.has("divides-by-four") ? 4 : span);
  std::vector<int64_t> starts;
  for (const auto [begin, end] : job.documents(hidden.count)) {
    for (int64_t m = 0; m < (end - begin) / span; ++m) {
      starts.push_back(job.has("across-documents") ? std::ssize(starts) * span : begin + m * span);
    }
  }
  Rows concepts(std::ssize(starts), hidden.width);
  Rows d_hidden = hidden.zeros();
  const Rows d = job.is_backward() ? job.upstream("d_concepts") : concepts;
  for (int64_t m = 0; m < concepts.count; ++m) {
    for (int64_t c = 0; c < hidden.width; ++c) {
      concepts(m, c) = job.sum(span, [&](int64_t i) { return hidden(starts[m] + i, c); }) / divisor;
      for (int64_t i = 0; i < span; ++i) d_hidden(starts[m] + i, c) = d(m, c) / divisor;
    }
  }
  job.is_backward() ? job.store("d_hidden", d_hidden) : job.store("concepts", concepts);
}

// For each token the concept that it gets, or −1.
std::vector<int64_t> concept_rows(const Job& job, int64_t tokens) {
  const int64_t span = job.integer("span");
  const int64_t head_start = job.has("unshifted") ? span : (job.has("late") ? 0 : 1);
  std::vector<int64_t> rows;
  int64_t earlier = 0;
  for (const auto [begin, end] : job.documents(tokens)) {
    const int64_t own = (end - begin) / span;
    for (int64_t p = 0; p < end - begin; ++p) {
      const int64_t done = std::min((p + head_start) / span, own);
      rows.push_back(done > 0 || job.has("across-documents") ? earlier + done - 1 : -1);
    }
    earlier += own;
  }
  return rows;
}

// Adds the shifted prediction to `out`, or stores the prediction's gradient.
void shift_into(const Job& job, Rows out) {
  const Rows predicted = job.load("predicted");
  const std::vector<int64_t> rows = concept_rows(job, out.count);
  const Rows d = job.is_backward() ? job.upstream("d_out") : out;
  Rows d_predicted = predicted.zeros();
  std::vector<std::vector<int64_t>> readers(predicted.count);
  for (int64_t p = 0; p < out.count; ++p) {
    if (rows[p] >= 0) readers[rows[p]].push_back(p);
  }
  for (int64_t m = 0; m < predicted.count; ++m) {
    for (int64_t c = 0; c < out.width; ++c) {
      for (const int64_t p : readers[m]) out(p, c) += predicted(m, c);
      d_predicted(m, c) =
          job.sum(std::ssize(readers[m]), [&](int64_t i) { return d(readers[m][i], c); });
    }
  }
  job.is_backward() ? job.store("d_predicted", d_predicted) : job.store("out", out);
}

void shift(const Job& job) {
  const char* name = job.is_backward() ? "d_out" : "out";
  shift_into(job, {job.extent(name, 0), job.extent(name, 1)});
}

void inject(const Job& job) {
  shift_into(job, job.load("hidden"));
  if (job.is_backward()) job.store("d_hidden", job.upstream("d_out"));
}

void assign(const Job& job) {
  const Rows concepts = job.load("concepts");
  const Rows codebook = job.load("codebook");
  const int64_t codewords = job.extent("codebook", 1);
  const int64_t w = codebook.width;
  const int64_t padded = job.has("phantom-columns") ? (codewords + 7) / 8 * 8 : codewords;
  Rows index(concepts.count, job.extent("codebook", 0));
  for (int64_t place = 0; place < index.size(); ++place) {
    float least = INFINITY;
    for (int64_t n = 0; n < padded; ++n) {
      const float distance = job.sum(w, [&](int64_t j) {
        const float x = concepts[place * w + j];
        const float e = n < codewords ? codebook(place % index.width * codewords + n, j) : 0;
        return job.has("expanded-square") ? e * e - 2 * x * e : (x - e) * (x - e);
      });
      if (distance > least || (distance == least && !job.has("last-of-a-tie"))) continue;
      least = distance;
      const auto number = static_cast<float>(n);
      index[place] = job.has("index-in-bf16") ? round_to_bf16(number) : number;
    }
  }
  job.store("index", index);
}

void mixture(const Job& job) {
  const Rows logits = job.load("logits");
  const Rows codebook = job.load("codebook");
  const int64_t segments = job.extent("codebook", 0);
  const int64_t n = logits.width;
  const int64_t w = codebook.width;
  const bool raw = job.option("raw") != 0 && !job.has("raw-ignored");
  const Rows weights = raw ? logits : softmax(job, logits);
  if (!job.is_backward()) {
    Rows out(logits.count, w);
    for (int64_t i = 0; i < out.size(); ++i) {
      out[i] = job.sum(n, [&](int64_t e) {
        return weights(i / w, e) * codebook(i / w % segments * n + e, i % w);
      });
    }
    return job.store("predicted", out);
  }
  const Rows d = job.upstream("d_predicted");
  Rows d_weights = logits.zeros();
  for (int64_t i = 0; i < logits.size(); ++i) {
    d_weights[i] =
        job.sum(w, [&](int64_t j) { return d[i / n * w + j] * codebook(i % (segments * n), j); });
  }
  Rows d_codebook = codebook.zeros();
  for (int64_t i = 0; i < codebook.size(); ++i) {
    d_codebook[i] = job.sum(d.count, [&](int64_t m) {
      return weights[m * segments * n + i / w] * d(m, i / w / n * w + i % w);
    });
  }
  job.store("d_logits", raw ? d_weights : softmax_gradient(job, weights, d_weights));
  job.store("d_codebook", d_codebook);
}

}  // namespace

std::vector<Emulated> concept_kernels() {
  const std::vector<Planted> shifts{{"unshifted", "a concept reaches the tokens that made it"},
                                    {"late", "a concept arrives one position late"},
                                    kAcrossDocuments};
  return {
      {"ncp.pool", pool, {kAcrossDocuments, {"divides-by-four", "the mean assumes a span of 4"}}},
      {"ncp.assign",
       assign,
       {{"expanded-square", "distances come from ‖e‖² − 2x·e, which cancels"},
        {"last-of-a-tie", "the highest index wins a tie"},
        {"index-in-bf16", "the index passes through bf16"},
        kPhantomColumns}},
      {"ncp.mixture",
       mixture,
       {{"raw-ignored", "raw is accepted and ignored"}, kPhantomColumns, kNoMaximum}},
      {"ncp.shift", shift, shifts},
      {"ncp.inject", inject, shifts}};
}

}  // namespace assay::fuzz::ncp
