// Which heads or rows deserve more bits: those that retain the most rounding error.
#pragma once

#include "assay/drift/head_run.h"

namespace assay::pace::drift {

// The rounding whose error is weighed.
struct Ranker {
  explicit Ranker(const Scheme& scheme);
  bool operator==(const Ranker&) const = default;

  Quantizer quantizer;
  int64_t period;
};

struct LayerScores {
  std::vector<HeadScore> heads;           // With no measured error.
  std::vector<std::vector<double>> rows;  // [head][row], of retained error.
};

// What is left of all roundings so far, just after one, if each adds `rounding_error` of its own
// and only the gate takes any away.
double retained_error(double rounding_error, double log_decay, int64_t period);

// Throws InputError if a state overflows fp32.
LayerScores score_layer(const Layer& layer, const Ranker& ranker);
// What retained_error predicts, for each head: the mean error just after the roundings in the later
// half of each sequence. Keys and values are not rounded.
std::vector<std::optional<double>> measure_retained_errors(const Layer& layer,
                                                           const Ranker& ranker);

// In rising order. Of equal scores, the first wins.
Integers top_heads(const Scheme& scheme, const ModelShape& model, const LayerScores& scores);
StateFormat format_with_heads(const Scheme& scheme, const ModelShape& model, const Integers& heads);
// With the top heads or rows wide, whichever the scheme has.
StateFormat ranked_format(const Scheme& scheme, const ModelShape& model, const LayerScores& scores);

}  // namespace assay::pace::drift
