#include "assay/drift/study.h"

#include <algorithm>
#include <cmath>

#include "assay/core/error.h"
#include "assay/drift/accounting.h"
#include "assay/drift/axis.h"
#include "assay/drift/drift.h"
#include "assay/drift/findings.h"
#include "assay/drift/head_choice.h"
#include "assay/drift/ranking.h"

namespace assay::pace::drift {
namespace {

using Schemes = std::vector<Scheme>;

Schemes usual_schemes_for(const ModelShape& model, std::vector<std::string>& notes) {
  Schemes schemes;
  for (const Scheme& scheme : Scheme::usual()) {
    try {
      scheme.require_fit(model);
      schemes.push_back(scheme);
    } catch (const InputError& error) {
      notes.push_back(fmt::format("left out {}", error.what()));
    }
  }
  // If no scheme with groups fits, the table would answer nothing.
  if (std::ranges::none_of(schemes, [](const Scheme& x) { return x.parts().has("group"); }))
    Scheme::parse("pace-4").require_fit(model);
  return schemes;
}

void require_same_model(const std::string& file, const HeadChoice& made_for,
                        const std::vector<std::vector<double>>& log_decays, const Capture& capture,
                        const StudyPlan& plan) try {
  require_model(made_for, capture.model().sizes());
  if (!plan.ignore_gates) require_same_gates(log_decays, capture.log_decays());
} catch (const InputError& error) {
  reject("{} does not fit {}: {}", file, capture.summary().file, error.what());
}

HeadChoice load_heads(const Capture& capture, const StudyPlan& plan) {
  HeadChoice choice = read_head_choice(plan.heads);
  std::vector<std::vector<double>> log_decays;
  for (const LayerChoice& layer : choice.layers) {
    log_decays.emplace_back();
    for (const HeadScore& head : layer.heads) log_decays.back().push_back(head.log_decay);
  }
  require_same_model(plan.heads.string(), choice, log_decays, capture, plan);
  return choice;
}

// Gives each scheme its wide heads or rows, layer by layer.
class Allotter {
 public:
  Allotter(const Capture& capture, const StudyPlan& plan, const Schemes& schemes)
      : model_(capture.model()), calibration_(plan.calibration), schemes_(schemes) {
    if (calibration_) {
      require_same_model(calibration_->summary().file, {.capture = calibration_->summary()},
                         calibration_->log_decays(), capture, plan);
    }
    if (plan.heads.empty()) return;
    choice_ = load_heads(capture, plan);
    if (std::ranges::none_of(schemes, [&](const Scheme& x) { return takes_choice(x); })) {
      reject(
          "{0} has {1} wide heads in each layer, and no scheme takes them: add --scheme "
          "pace-4-8:wide_count={1}",
          plan.heads.string(), choice_->layers[0].wide_heads.size());
    }
  }

  bool needs_ranking(const Scheme& scheme) const {
    return scheme.wide != Wide::none && !takes_choice(scheme);
  }

  // One for each scheme. `own` is that layer of the capture.
  std::vector<StateFormat> formats(int64_t index, const Layer& own) const {
    std::optional<Layer> other;
    std::vector<Ranker> rankers;
    std::vector<LayerScores> scores;
    std::vector<StateFormat> result;
    for (const Scheme& scheme : schemes_) {
      if (!needs_ranking(scheme)) {
        result.push_back(takes_choice(scheme)
                             ? format_with_heads(scheme, model_, choice_->layers[index].wide_heads)
                             : scheme.unranked_format(model_));
        continue;
      }
      const size_t known = std::ranges::find(rankers, Ranker(scheme)) - rankers.begin();
      if (known == rankers.size()) {
        if (calibration_ && !other) other = calibration_->layer(index);
        scores.push_back(score_layer(other ? *other : own, rankers.emplace_back(scheme)));
      }
      result.push_back(ranked_format(scheme, model_, scores[known]));
    }
    return result;
  }

 private:
  bool takes_choice(const Scheme& scheme) const {
    return choice_ && scheme.wide == Wide::heads && scheme.ranking == Ranking::retained &&
           scheme.wide_count_in(model_) == std::ssize(choice_->layers[0].wide_heads);
  }

  const ModelShape& model_;
  const std::optional<Capture>& calibration_;
  const Schemes& schemes_;
  std::optional<HeadChoice> choice_;
};

void require_sound(const StudyPlan& plan, const CaptureSummary& capture) {
  if (plan.prompt >= capture.longest) {
    reject("a prompt of {} tokens leaves none to decode: the longest sequence of {} has {}",
           plan.prompt, capture.file, capture.longest);
  }
  if (!std::isfinite(plan.weight_bytes) || plan.weight_bytes < 0)
    reject("the size of the weights must be a positive number");
  if (plan.concurrency < 1) reject("the concurrency must be at least 1");
  for (const Scheme& scheme : plan.schemes) scheme.require_fit(capture.model);
}

}  // namespace

DriftStudy study_drift(const Capture& capture, const StudyPlan& plan, const Progress& progress) {
  require_sound(plan, capture.summary());
  const ModelShape& model = capture.model();
  DriftStudy study{.capture = capture.summary(), .prompt = plan.prompt};
  const Schemes schemes =
      plan.schemes.empty() ? usual_schemes_for(model, study.notes) : plan.schemes;
  const Allotter allotter(capture, plan, schemes);
  std::string self_ranked;
  for (const Scheme& scheme : schemes) {
    if (plan.calibration || !allotter.needs_ranking(scheme)) continue;
    self_ranked += (self_ranked.empty() ? "" : ", ") + scheme.name;
  }
  if (!self_ranked.empty())
    study.notes.push_back("ranked on this same capture, which may flatter them: " + self_ranked);

  std::vector<std::vector<LayerDrift>> drifts(schemes.size());
  std::vector<AxisResult> axes;
  for (int64_t index = 0; index < model.layers; ++index) {
    const Layer layer = capture.layer(index);
    const std::vector<StateFormat> formats = allotter.formats(index, layer);
    const int64_t count = std::ssize(schemes);
    for (int64_t i = 0; i < count; ++i) {
      if (progress) progress(index * count + i, model.layers * count, schemes[i].name);
      drifts[i].push_back(measure_drift(layer, {schemes[i], formats[i], plan.prompt}));
    }
    axes.push_back(measure_axis(layer, index));
  }

  for (size_t i = 0; i < schemes.size(); ++i) {
    SchemeResult result{schemes[i].name, schemes[i].parts(), resident_bits(schemes[i], model)};
    if (plan.weight_bytes > 0)
      result.memory_share = memory_share(result.bits, model, plan.concurrency, plan.weight_bytes);
    summarise(drifts[i], plan.prompt, result);
    study.schemes.push_back(std::move(result));
  }
  study.axis = summarise(axes);
  study.findings = findings_among(study.schemes);
  return study;
}

HeadChoice calibrate(const Capture& capture, const Scheme& scheme, const Progress& progress) {
  const ModelShape& model = capture.model();
  if (scheme.wide != Wide::heads) reject("scheme {} has no wide heads to choose", scheme.name);
  scheme.require_fit(model);
  const Ranker ranker(scheme);
  HeadChoice choice{.capture = capture.summary(),
                    .ranking = ranker.quantizer.options().with(
                        {{"period", ranker.period}, {"scheme", scheme.name}})};
  for (int64_t index = 0; index < model.layers; ++index) {
    if (progress) progress(index, model.layers, "layers");
    const Layer layer = capture.layer(index);
    LayerScores scores = score_layer(layer, ranker);
    const std::vector<std::optional<double>> measured = measure_retained_errors(layer, ranker);
    for (size_t head = 0; head < measured.size(); ++head)
      scores.heads[head].measured_error = measured[head];
    choice.layers.push_back({top_heads(scheme, model, scores), scores.heads});
  }
  return choice;
}

}  // namespace assay::pace::drift
