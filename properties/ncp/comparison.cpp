#include "assay/properties/ncp/comparison.h"

#include <algorithm>

#include "assay/core/error.h"
#include "assay/properties/engine/budget.h"
#include "assay/properties/ncp/agreement.h"
#include "assay/report/text.h"

namespace assay::ncp {
namespace {

constexpr std::string_view kGradientOf = "the gradient of ";

// A model that a failing one may be.
struct Suspect {
  std::string summary;
  Model model;
  Slips slips{};
};

TensorMap flattened(const Evaluation& evaluation) {
  TensorMap all = evaluation.outputs;
  for (const auto& [name, gradient] : evaluation.gradients) {
    all[std::string(kGradientOf) + name] = gradient;
  }
  return all;
}

// In the order of computation, since an error spreads to everything later.
std::vector<std::string> in_order(const TensorMap& tensors) {
  std::vector<std::string> names;
  for (const char* start : {"encoder.", "concepts", "concept.", "predicted", "decoder.", "logits",
                            "mtp_logits", "ntp", "ncp", "vq", "mtp", "total", ""}) {
    const auto known = std::ssize(names);
    for (const auto& [name, tensor] : tensors) {
      if (name.starts_with(start) && std::ranges::count(names, name) == 0) names.push_back(name);
    }
    // Layer 9 comes before layer 10.
    std::stable_sort(names.begin() + known, names.end(),
                     [](const auto& a, const auto& b) { return a.size() < b.size(); });
  }
  return names;
}

Block whole_of(const Shape& shape) {
  const int64_t columns = shape.empty() ? 1 : shape.back();
  return {0, element_count(shape) / columns, columns, columns};
}

class Trials {
 public:
  Trials(const std::vector<Batch>& batches, const Evaluation& actual, const Comparison& comparison)
      : batches_(batches),
        actual_(flattened(actual)),
        loss_(actual.gradients.empty() ? "" : comparison.loss),
        comparison_(comparison) {
    if (actual_.empty()) reject("there is no output and no gradient to judge");
  }

  // How far the results are from a suspect's, which is much cheaper than a verdict.
  double distance_to(const Suspect& suspect) const {
    const TensorMap truth = run(suspect, fp64_tape());
    double total = 0;
    for (const auto& [name, tensor] : actual_) {
      const bool fits = truth.contains(name);
      total += fits ? std::min(1.0, relative_gap(tensor, truth.at(name))) : 1;
    }
    return total;
  }

  CheckResult judge(const Suspect& suspect) const {
    const TensorMap truth = run(suspect, fp64_tape());
    std::map<std::string, Budgets> budgets;
    for (const auto& [name, tensor] : actual_) {
      require_counterpart(name, truth);
      budgets.try_emplace(name, truth.at(name), tensor.dtype(),
                          std::vector{whole_of(truth.at(name).shape())}, 1.0);
    }
    for (int index = 0; index < kHonestModels; ++index) {
      const TensorMap honest =
          run(suspect, model_tape(comparison_.precision, comparison_.input_type, index));
      for (auto& [name, budget] : budgets) budget.add_model(honest.at(name));
    }
    return verdict(budgets, truth);
  }

 private:
  TensorMap run(const Suspect& suspect, const std::unique_ptr<Tape>& tape) const {
    return flattened(evaluate(suspect.model, batches_, loss_, suspect.slips, tape));
  }

  void require_counterpart(const std::string& name, const TensorMap& truth) const {
    if (!truth.contains(name)) reject("the reference does not have {}", name);
    const Tensor& given = actual_.at(name);
    if (given.shape() != truth.at(name).shape() || !is_floating(given.dtype())) {
      reject("{} is {} {}, but must be floating-point {}", name, name_of(given.dtype()),
             to_string(given.shape()), to_string(truth.at(name).shape()));
    }
  }

  CheckResult verdict(const std::map<std::string, Budgets>& budgets, const TensorMap& truth) const {
    double worst = 0;
    size_t conclusive = 0;
    for (const std::string& name : in_order(actual_)) {
      const Budgets::Score score = budgets.at(name).score(actual_.at(name));
      conclusive += score.any_conclusive ? 1 : 0;
      worst = std::max(worst, score.worst);
      if (!score.first_failure) continue;
      const Shape& shape = truth.at(name).shape();
      const int64_t row = *score.first_failure / whole_of(shape).columns;
      const bool has_positions = shape.size() == 2 && !name.starts_with(kGradientOf);
      const auto [found, wanted] = told_apart(actual_.at(name).get(*score.first_failure),
                                              truth.at(name).get(*score.first_failure));
      return {false,
              fmt::format("{} is {}{}: it is {}, and should be {}", name, off_by(score.worst, 0, 0),
                          shape.size() > 1 ? fmt::format(", from row {}", row) : "", found, wanted),
              has_positions ? std::optional(row) : std::nullopt};
    }
    if (conclusive == 0) return {false, "nothing is conclusive at this precision"};
    return {true, fmt::format("{} of {} tensors are conclusive, and the worst is {} budgets off",
                              conclusive, actual_.size(), format_budgets(worst))};
  }

  const std::vector<Batch>& batches_;
  TensorMap actual_;
  std::string loss_;
  Comparison comparison_;
};

void add_slips(const Model& model, std::vector<Suspect>& suspects) {
  const Config& config = model.config;
  const auto add = [&](const std::string& summary, const Slips& slips) {
    suspects.push_back({summary, model, slips});
  };
  for (const auto& [lead, timing] :
       std::vector<std::pair<int64_t, std::string>>{{config.span - 1, "is not shifted"},
                                                    {1, "comes one position early"},
                                                    {-1, "comes one position late"},
                                                    {-config.span, "comes one concept late"}}) {
    add("whose prediction " + timing, {.prediction_lead = lead});
    add("whose whole concept signal " + timing, {.prediction_lead = lead, .route_lead = lead});
    add("whose CRC route from the concept module " + timing, {.route_lead = lead});
    for (int64_t layer = 0; layer < config.decoder_layers; ++layer) {
      add(fmt::format("whose CRC route from the concept module {} in decoder layer {}", timing,
                      layer),
          {.route_lead = lead, .route_layer = layer});
    }
  }
  add("whose NCP loss has lost the stop-gradient on its targets", {.ncp_moves_targets = true});
  add("whose VQ loss has lost the stop-gradient on the concepts", {.vq_moves_concepts = true});
}

void add_options(const Model& model, std::vector<Suspect>& suspects) {
  const Config& config = model.config;
  std::vector<Settings> changes = other_options(config);
  changes.push_back({{"commitment", config.commitment == 0 ? 0.25 : 0.0}});
  if (config.window > 0) changes.push_back({{"window", config.window + 1}});
  if (config.window > 1) changes.push_back({{"window", config.window - 1}});
  changes.push_back({{"full_every", int64_t{1}}});
  for (const Settings& change : changes) {
    try {
      Model other{Config::from(config.settings().with(change)), {}};
      const Parameters parameters = parameters_of(other.config);
      for (const Parameter& parameter : parameters) {
        const auto found = model.weights.find(parameter.name);
        if (found != model.weights.end()) other.weights.insert(*found);
      }
      require_weights(parameters, other.weights);
      suspects.push_back({"with " + to_string(change), other});
    } catch (const InputError&) {
      continue;  // It needs weights that this model does not have.
    }
  }
}

std::string diagnosis(const Model& model, const Trials& trials) {
  std::vector<Suspect> suspects;
  add_slips(model, suspects);
  add_options(model, suspects);
  const Suspect* nearest = nullptr;
  double least = trials.distance_to({"", model});
  for (const Suspect& suspect : suspects) {
    try {
      const double distance = trials.distance_to(suspect);
      if (distance < least) nearest = &suspect;
      least = std::min(least, distance);
    } catch (const InputError&) {
      continue;  // It does not have the loss in question.
    }
  }
  try {
    if (nearest == nullptr || !trials.judge(*nearest).passed) return "";
  } catch (const InputError&) {
    return "";  // It does not have one of the results.
  }
  return "\nthese are the results of a model " + nearest->summary;
}

}  // namespace

CheckResult compare(const Model& model, const std::vector<Batch>& batches, const Evaluation& actual,
                    const Comparison& comparison) {
  const Trials trials(batches, actual, comparison);
  CheckResult result = trials.judge({"", model});
  if (!result.passed) result.summary += diagnosis(model, trials);
  return result;
}

}  // namespace assay::ncp
