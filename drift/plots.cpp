#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "assay/drift/figure.h"
#include "assay/drift/report.h"
#include "assay/report/text.h"

namespace assay {
namespace {

constexpr const char* kFrobenius = "Drift of the whole state (Frobenius)";
constexpr const char* kColumn = "Drift of the median column";

// A scheme that hardly drifts, as fp32, would squeeze all the others into a corner.
struct Shown {
  explicit Shown(const DriftStudy& study) {
    constexpr double kNegligible = 1e-5;
    const auto drifts = [](const SchemeResult& x) { return x.drift.frobenius >= kNegligible; };
    const bool any_drifts = std::ranges::any_of(study.schemes, drifts);
    std::vector<std::string> hidden;
    for (const SchemeResult& scheme : study.schemes) {
      const bool shown = drifts(scheme) || !any_drifts;
      (shown ? labels : hidden).push_back(scheme.name);
      if (shown) schemes.push_back(&scheme);
    }
    note = fmt::format("Relative to the unrounded run; median over {}.",
                       counted(study.capture.model.layers, "layer"));
    if (!hidden.empty())
      note += fmt::format(" Below {:g}, and not shown: {}.", kNegligible, fmt::join(hidden, ", "));
  }

  std::vector<const SchemeResult*> schemes;
  std::vector<std::string> labels;
  std::string note;
};

// Whole periods, so that the saw-tooth between roundings averages out.
int64_t tokens_per_point(int64_t tokens) {
  return tokens <= 256 ? 1 : 32 * ((tokens - 1) / 4096 + 1);
}

std::vector<ChartPoint> averaged(const std::vector<double>& curve, int64_t width) {
  std::vector<ChartPoint> points;
  for (int64_t first = 0; first < std::ssize(curve); first += width) {
    const int64_t end = std::min(first + width, std::ssize(curve));
    const double sum = std::accumulate(curve.begin() + first, curve.begin() + end, 0.0);
    points.push_back({static_cast<double>(end), sum / static_cast<double>(end - first)});
  }
  return points;
}

std::string by_token(const DriftStudy& study) {
  const Shown shown(study);
  const int64_t width = tokens_per_point(study.capture.longest);
  const std::string label = width > 1 ? fmt::format("token (means of {})", width) : "token";
  std::vector<Chart> charts{{kFrobenius, label}, {kColumn, label}};
  for (const SchemeResult* scheme : shown.schemes) {
    charts[0].series.push_back(averaged(scheme->by_token.frobenius, width));
    charts[1].series.push_back(averaged(scheme->by_token.column, width));
  }
  return draw_charts({"Drift by token", shown.note}, shown.labels, charts);
}

std::string against_bits(const DriftStudy& study) {
  const Shown shown(study);
  std::vector<Chart> charts;
  for (const auto& [title, measure] :
       {std::pair(kFrobenius, &Drift::frobenius), std::pair(kColumn, &Drift::column),
        std::pair("Error of the output", &Drift::output)}) {
    charts.push_back({title, "resident bits for each entry", true});
    for (const SchemeResult* scheme : shown.schemes)
      charts.back().series.push_back({{scheme->bits.resident, scheme->drift.*measure}});
  }
  return draw_charts({"Drift against bits", shown.note}, shown.labels, charts);
}

std::string heat_maps(const DriftStudy& study) {
  constexpr WithControls<const char*> kTitles{"The state", "Each token's u permuted",
                                              "Each token's k permuted"};
  const AxisResult& axis = study.axis;
  std::vector<MatrixPicture> maps(kTitles.size());
  for (size_t i = 0; i < maps.size(); ++i) {
    maps[i] = {{kTitles[i], fmt::format("axis statistic {:.2f} (this layer {:.2f})", axis.ratios[i],
                                        axis.by_layer[axis.layer][i])},
               axis.states[i]};
  }
  return draw_heat_maps(
      {fmt::format("Layer {}, head {}, after {}", axis.layer, axis.head,
                   counted(study.capture.longest, "token")),
       "The median head of the median layer. A statistic above 1 favours groups along the key "
       "axis, which stay inside a column."},
      "key axis", "value axis", maps);
}

}  // namespace

const std::vector<DriftPlot>& drift_plots() {
  static const std::vector<DriftPlot> plots{{"drift-by-token.svg", by_token},
                                            {"drift-against-bits.svg", against_bits},
                                            {"state.svg", heat_maps}};
  return plots;
}

}  // namespace assay
