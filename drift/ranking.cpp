#include "assay/drift/ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "assay/core/error.h"
#include "assay/core/parallel.h"

namespace assay::pace::drift {
namespace {

// Keeps a head that never forgets from having infinite error.
constexpr double kLeastLoss = 1e-4;
// States that are closer than this are much alike, and sampling them all would only cost time.
constexpr int64_t kLeastSpacing = 8;

double squared_distance(const auto* a, const double* b, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return sum;
}

// The mean squared error that one rounding of the unrounded state leaves in each row.
std::vector<double> row_errors(const Layer& layer, int64_t head, const Ranker& ranker) {
  const StateShape shape{layer.model.key_dim, layer.model.value_dim};
  const int64_t spacing = std::max(ranker.period, kLeastSpacing);
  std::vector<double> errors(shape.key_dim);
  double samples = 0;
  for (const Sequence& sequence : layer.sequences) {
    for (HeadRun run(sequence, head); run.advance();) {
      if (run.tokens_done() % std::min(spacing, sequence.length()) != 0) continue;
      const std::vector<float> rounded = round_trip(run.state(), shape, ranker.quantizer);
      for (int64_t row = 0; row < shape.key_dim; ++row) {
        const int64_t first = row * shape.value_dim;
        errors[row] += squared_distance(&rounded[first], &run.state()[first], shape.value_dim);
      }
      ++samples;
    }
  }
  for (double& error : errors) error /= samples;
  return errors;
}

Integers top_of(const std::vector<double>& scores, const Scheme& scheme, const ModelShape& model) {
  const double sign = scheme.ranking == Ranking::reversed ? 1 : -1;
  Integers order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(sign * scores[i], i); });
  order.resize(scheme.wide_count_in(model));
  std::ranges::sort(order);
  return order;
}

}  // namespace

Ranker::Ranker(const Scheme& scheme) : quantizer(scheme.quantizer), period(scheme.period) {
  if (scheme.ranking != Ranking::authors) return;
  quantizer.axis = Axis::value;
  period = kPrefillPeriod;
}

double retained_error(double rounding_error, double log_decay, int64_t period) {
  const double lost = -std::expm1(2 * static_cast<double>(period) * log_decay);
  return rounding_error / std::max(lost, kLeastLoss);
}

LayerScores score_layer(const Layer& layer, const Ranker& ranker) {
  const std::vector<double> log_decays = layer.log_decays();
  LayerScores scores{std::vector<HeadScore>(log_decays.size()),
                     std::vector<std::vector<double>>(log_decays.size())};
  parallel_for(layer.model.value_heads, [&](int64_t head) {
    std::vector<double>& rows = scores.rows[head] = row_errors(layer, head, ranker);
    const double error = std::accumulate(rows.begin(), rows.end(), 0.0);
    if (!std::isfinite(error)) reject("the state of head {} is too large for fp32", head);
    const double log_decay = log_decays[head];
    scores.heads[head] = {log_decay, error, retained_error(error, log_decay, ranker.period)};
    for (double& row : rows) row = retained_error(row, log_decay, ranker.period);
  });
  return scores;
}

std::vector<std::optional<double>> measure_retained_errors(const Layer& layer,
                                                           const Ranker& ranker) {
  const Scheme scheme{
      .state = StateType::integer, .quantizer = ranker.quantizer, .period = ranker.period};
  const Emulation emulation{scheme, scheme.unranked_format(layer.model)};
  std::vector<std::optional<double>> means(layer.model.value_heads);
  parallel_for(layer.model.value_heads, [&](int64_t head) {
    double sum = 0;
    double samples = 0;
    for (const Sequence& sequence : layer.sequences) {
      HeadRun exact(sequence, head);
      for (HeadRun rounded(sequence, head, emulation); rounded.advance() && exact.advance();) {
        const int64_t done = exact.tokens_done();
        if (done % ranker.period != 0 || 2 * done <= sequence.length()) continue;
        sum += squared_distance(rounded.state().data(), exact.state().data(), exact.state().size());
        ++samples;
      }
    }
    if (samples > 0) means[head] = sum / samples;
  });
  return means;
}

Integers top_heads(const Scheme& scheme, const ModelShape& model, const LayerScores& scores) {
  std::vector<double> errors(scores.heads.size());
  std::ranges::transform(scores.heads, errors.begin(), &HeadScore::retained_error);
  return top_of(errors, scheme, model);
}

StateFormat format_with_heads(const Scheme& scheme, const ModelShape& model,
                              const Integers& heads) {
  StateFormat format = scheme.unranked_format(model);
  format.wide_heads.assign(model.value_heads, false);
  for (const int64_t head : heads) format.wide_heads[head] = true;
  return format;
}

StateFormat ranked_format(const Scheme& scheme, const ModelShape& model,
                          const LayerScores& scores) {
  if (scheme.wide == Wide::heads)
    return format_with_heads(scheme, model, top_heads(scheme, model, scores));
  StateFormat format = scheme.unranked_format(model);
  format.wide_rows.assign(format.wide_rows.size(), false);
  for (int64_t head = 0; head < model.value_heads; ++head) {
    for (const int64_t row : top_of(scores.rows[head], scheme, model))
      format.wide_rows[head * model.key_dim + row] = true;
  }
  return format;
}

}  // namespace assay::pace::drift
