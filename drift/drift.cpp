#include "assay/drift/drift.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "assay/core/median.h"
#include "assay/core/parallel.h"

namespace assay::pace::drift {
namespace {

// Stands for a column that is zero in both runs, and so says nothing.
constexpr float kUnused = -1;

// Squared norms.
struct Gap {
  void operator+=(const Gap& other) {
    error += other.error;
    signal += other.signal;
  }
  double relative() const {
    const double ratio = error == 0 ? 0 : std::sqrt(error / signal);
    return std::isnan(ratio) ? INFINITY : ratio;
  }

  double error = 0;
  double signal = 0;
};

struct Trace {
  std::vector<Gap> states;     // By token.
  std::vector<float> columns;  // Token × V relative errors.
  Gap output;
};

Trace trace_of(const Sequence& sequence, int64_t head, const Emulation& emulation) {
  const size_t columns = sequence.call->value_dim;
  HeadRun exact(sequence, head);
  HeadRun rounded(sequence, head, emulation);
  Trace trace;
  trace.columns.reserve(sequence.length() * columns);
  std::vector<double> errors;
  std::vector<double> signals;
  while (exact.advance() && rounded.advance()) {
    errors.assign(columns, 0);
    signals.assign(columns, 0);
    for (size_t first = 0; first < exact.state().size(); first += columns) {
      const double* truth = &exact.state()[first];
      const double* found = &rounded.state()[first];
      for (size_t v = 0; v < columns; ++v) {
        errors[v] += (found[v] - truth[v]) * (found[v] - truth[v]);
        signals[v] += truth[v] * truth[v];
      }
    }
    Gap& whole = trace.states.emplace_back();
    for (size_t v = 0; v < columns; ++v) {
      const Gap column{errors[v], signals[v]};
      whole += column;
      const bool unused = column.error == 0 && column.signal == 0;
      trace.columns.push_back(unused ? kUnused : static_cast<float>(column.relative()));
    }
    for (size_t v = 0; exact.tokens_done() > emulation.prompt && v < columns; ++v) {
      const double truth = exact.output()[v];
      const double error = rounded.output()[v] - truth;
      trace.output += {error * error, truth * truth};
    }
  }
  return trace;
}

double mean_after(const std::vector<double>& curve, int64_t prompt) {
  return std::accumulate(curve.begin() + prompt, curve.end(), 0.0) /
         static_cast<double>(std::ssize(curve) - prompt);
}

}  // namespace

LayerDrift measure_drift(const Layer& layer, const Emulation& emulation) {
  const int64_t heads = layer.model.value_heads;
  const int64_t width = layer.model.value_dim;
  std::vector<Trace> traces(layer.sequences.size() * heads);
  parallel_for(std::ssize(traces), [&](int64_t run) {
    traces[run] = trace_of(layer.sequences[run / heads], run % heads, emulation);
  });

  const int64_t length = layer.longest().length();
  DriftCurves curves{std::vector<double>(length), std::vector<double>(length)};
  parallel_for(length, [&](int64_t token) {
    Gap whole;
    std::vector<float> columns;
    for (const Trace& trace : traces) {
      if (token >= std::ssize(trace.states)) continue;
      whole += trace.states[token];
      const auto first = trace.columns.begin() + token * width;
      std::remove_copy(first, first + width, std::back_inserter(columns), kUnused);
    }
    curves.frobenius[token] = whole.relative();
    curves.column[token] = median_of(std::move(columns));
  });
  Gap output;
  for (const Trace& trace : traces) output += trace.output;
  return {curves, output.relative()};
}

void summarise(const std::vector<LayerDrift>& layers, int64_t prompt, SchemeResult& result) {
  for (const auto& [curves, output] : layers) {
    result.by_layer.push_back(
        {mean_after(curves.frobenius, prompt), mean_after(curves.column, prompt), output});
  }
  for (const auto measure : {&DriftCurves::frobenius, &DriftCurves::column}) {
    for (size_t token = 0; token < (layers.front().by_token.*measure).size(); ++token) {
      const auto at_token = [&](const LayerDrift& x) { return (x.by_token.*measure)[token]; };
      (result.by_token.*measure).push_back(median_of(layers, at_token));
    }
  }
  result.drift = {mean_after(result.by_token.frobenius, prompt),
                  mean_after(result.by_token.column, prompt),
                  median_of(layers, &LayerDrift::output)};
}

}  // namespace assay::pace::drift
