#include "assay/reference/ncp/measures.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "assay/core/error.h"
#include "assay/reference/input_checks.h"
#include "assay/reference/ncp/operations.h"

namespace assay::ncp {
namespace {

double mean_of(const Numbers& values, const std::string& what) {
  if (values.empty()) reject("there are no {}", what);
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace

double macro_average(const Numbers& scores) { return mean_of(scores, "scores"); }

double suffix_nll(const Tensor& logits, const Integers& tokens, int64_t prompt_length) {
  const int64_t length = std::ssize(tokens);
  floating_tensor({{"logits", logits}}, "logits", 2, "[T, V]");
  if (logits.extent(0) != length) {
    reject("logits has {} rows for {} tokens", logits.extent(0), length);
  }
  if (prompt_length < 1 || prompt_length >= length) {
    reject("prompt_length is {}, but must be from 1 to {}", prompt_length, length - 1);
  }
  require_tokens(tokens, logits.extent(1));
  Integers labels = tokens;
  std::fill_n(labels.begin(), prompt_length, kIgnoredLabel);
  const std::unique_ptr<Tape> tape = fp64_tape();
  return value_of(cross_entropy(tape->input(logits, false), labels, Documents({length}), 1).mean())
      .get(0);
}

double proxy_score(const std::map<std::string, Numbers>& sources) {
  Numbers means;
  for (const auto& [name, nlls] : sources) {
    means.push_back(mean_of(nlls, "trajectories from " + name));
  }
  return mean_of(means, "sources");
}

double choice_margin(const Numbers& nlls, int64_t right) {
  if (nlls.size() < 2) reject("a margin needs at least two choices");
  if (right < 0 || right >= std::ssize(nlls)) {
    reject("the right choice is {}, but there are {}", right, nlls.size());
  }
  Numbers distractors = nlls;
  distractors.erase(distractors.begin() + right);
  return std::ranges::min(distractors) - nlls[right];
}

double bits_per_byte(double total_nll, int64_t bytes) {
  if (bytes < 1) reject("the text has {} bytes", bytes);
  return total_nll / std::numbers::ln2 / static_cast<double>(bytes);
}

double pass_at_1(const std::vector<std::vector<bool>>& problems) {
  Numbers rates;
  for (const std::vector<bool>& samples : problems) {
    rates.push_back(mean_of(Numbers(samples.begin(), samples.end()),
                            fmt::format("samples of problem {}", rates.size())));
  }
  return mean_of(rates, "problems");
}

double cost_to_reach(const Curve& curve, double loss) {
  for (size_t i = 0; i < curve.size(); ++i) {
    const double before = i == 0 ? 0 : curve[i - 1].first;
    if (curve[i].first > before || (i == 0 && curve[i].first == 0)) continue;
    reject("the curve's cost does not rise at point {}", i);
  }
  const auto at = std::ranges::find_if(curve, [&](const auto& p) { return p.second <= loss; });
  if (at == curve.end()) reject("the curve never reaches a loss of {}", loss);
  if (at == curve.begin()) return at->first;
  const auto [cost, above] = *(at - 1);
  return cost + (at->first - cost) * (above - loss) / (above - at->second);
}

double cost_multiplier(const Curve& baseline, const Curve& candidate) {
  if (baseline.empty()) reject("the baseline's curve is empty");
  const double loss = baseline.back().second;
  return cost_to_reach(baseline, loss) / cost_to_reach(candidate, loss);
}

}  // namespace assay::ncp
