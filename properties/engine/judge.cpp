#include "assay/properties/engine/judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "assay/core/parallel.h"
#include "assay/properties/engine/guarded_buffer.h"
#include "assay/report/text.h"

namespace assay {
namespace {

// More models only raise a budget, so they cannot turn a pass into a failure. A few more make the
// reported figure typical, and one near the limit, which would alarm its reader, has met them all.
bool is_settled(const Judgement& judgement, int models, bool are_slow) {
  constexpr double kTypical = 2;
  constexpr int kEnoughModels = 4;
  const double accepted = models >= kEnoughModels || are_slow ? kBudgetLimit / 2 : kTypical;
  if (judgement.finding) return judgement.is_gross && models >= kEnoughModels;
  return judgement.budgets <= accepted;
}

Finding finding_of(const char* check, const Complaint& complaint) {
  return {.check = check,
          .tensor = complaint.tensor,
          .summary = complaint.summary,
          .where = complaint.where};
}

}  // namespace

void Judgement::include(const Judgement& other) {
  if (other.finding && (!finding || other.budgets > budgets)) finding = other.finding;
  any_conclusive |= other.any_conclusive;
  is_gross |= other.is_gross;
  if (inconclusive.empty()) inconclusive = other.inconclusive;
  budgets = std::max(budgets, other.budgets);
  relative_error = std::max(relative_error, other.relative_error);
}

double largest_finite_input(const Calls& calls) {
  double largest = 0;
  for (const Call& call : calls) {
    for (const auto& [name, tensor] : call.inputs) {
      if (!is_floating(tensor.dtype())) continue;
      constexpr int64_t kPiece = 1 << 16;
      std::vector<double> maxima(tensor.size() / kPiece + 1);
      parallel_for(std::ssize(maxima), [&, &input = tensor](int64_t piece) {
        std::vector<double> values(std::min(kPiece, input.size() - piece * kPiece));
        input.read(piece * kPiece, values);
        double most = 0;
        for (const double value : values)
          most = std::isfinite(value) ? std::max(most, std::abs(value)) : most;
        maxima[piece] = most;
      });
      largest = std::max(largest, std::ranges::max(maxima));
    }
  }
  return largest;
}

Judge::Judge(const Operation& operation, const Calls& calls)
    : operation_(operation),
      calls_(calls),
      stepwise_(operation.judged_stepwise && calls.size() > 1),
      truth_(stepwise_ ? Results{} : operation.reference(calls)) {
  for (size_t call = 0; call < truth_.size(); ++call) {
    for (const TensorSpec& spec : operation.tensors) {
      // One output may be described once for each of its shapes.
      if (!truth_[call].contains(spec.name) || operation.tensor(spec.name) != &spec) continue;
      const JudgeKind kind = operation.judge_kind(spec.name, truth_[call].at(spec.name));
      (kind == JudgeKind::budget ? budgeted_ : others_).push_back({call, spec.name, kind});
    }
  }
}

void Judge::keep_to(const TensorMap& outputs) {
  const auto is_left_out = [&](const Output& output) { return !outputs.contains(output.tensor); };
  std::erase_if(budgeted_, is_left_out);
  std::erase_if(others_, is_left_out);
}

Finding Judge::finding_at(const Output& output, int64_t index, const Results& results,
                          const std::string& fault) const {
  const Tensor& result = results[output.call].at(output.tensor);
  const double value = result.get(index);
  std::string summary = fault;
  if (holds_poison(result, index)) {
    summary = "was never written, or holds what lies outside a tensor";
  } else if (!std::isfinite(value)) {
    summary = "is not finite";
  }
  const auto [found, expected] =
      told_apart(value, truth_[output.call].at(output.tensor).get(index));
  return {.check = "verdict",
          .tensor = output.tensor,
          .summary = fmt::format("{} {}", output.tensor, summary),
          .where = fmt::format(
              "starts at {}{}: it is {}, and should be {}",
              operation_.locate(calls_[output.call], output.tensor, result.shape(), index),
              calls_.size() > 1 ? fmt::format(" in call {}", output.call) : "", found, expected)};
}

Calls Judge::step_at(size_t index, const Results& results) const {
  Calls step{calls_[index]};
  for (const auto& [name, tensor] : index > 0 ? results.at(index - 1) : TensorMap{}) {
    if (operation_.tensor(name)->role == Role::in_out) step[0].inputs.try_emplace(name, tensor);
  }
  return step;
}

Judgement Judge::judge_stepwise(const Results& results, const Precision& precision) const {
  Judgement all;
  for (size_t index = 0; index < calls_.size() && !all.finding; ++index) {
    const Calls step = step_at(index, results);
    all.include(Judge(operation_, step).judge({results.at(index)}, precision));
    if (all.finding) all.finding->summary += fmt::format(", in call {}", index);
  }
  return all;
}

std::optional<int64_t> Judge::first_beyond_models(const Output& output, const Tensor& result,
                                                  const Precision& precision) const {
  std::vector<double> least = truth_[output.call].at(output.tensor).values();
  std::vector<double> most = least;
  const std::vector<double> given = result.values();
  int64_t at = 0;
  for (int index = 0;; ++index) {
    const auto is_explained = [&](int64_t i) {
      return (output.kind == JudgeKind::index && least[i] < most[i]) ||
             (given[i] >= least[i] && given[i] <= most[i]);
    };
    while (at < std::ssize(given) && is_explained(at)) ++at;
    if (at == std::ssize(given)) return std::nullopt;
    if (index == operation_.models) return at;
    const std::vector<double> model =
        operation_.model(calls_, precision, index).at(output.call).at(output.tensor).values();
    std::ranges::transform(least, model, least.begin(), std::ranges::min);
    std::ranges::transform(most, model, most.begin(), std::ranges::max);
  }
}

Judgement Judge::judge_without_budgets(const Results& results, const Precision& precision) const {
  const Extras& own = operation_.own;
  if (const auto stray = own.stray_write ? own.stray_write(calls_, results) : std::nullopt) {
    return {.finding = finding_of("guard", *stray)};
  }
  Judgement judgement;
  std::optional<size_t> custom_call;  // The last that has been judged.
  for (const Output& output : others_) {
    const TensorMap& outputs = results.at(output.call);
    const Tensor& truth = truth_[output.call].at(output.tensor);
    judgement.any_conclusive |= truth.size() > 0;
    if (output.kind == JudgeKind::exact) {
      if (const auto index = first_difference(outputs.at(output.tensor), truth))
        judgement.finding =
            finding_at(output, *index, results, "is wrong where nothing is rounded");
    } else if (output.kind != JudgeKind::custom) {
      if (const auto index = first_beyond_models(output, outputs.at(output.tensor), precision))
        judgement.finding =
            finding_at(output, *index, results, "is wrong, and no near tie explains it");
    }
    // The models show where there is a tie. Only the operation knows which indices it allows.
    const bool is_its_own =
        output.kind == JudgeKind::custom || (output.kind == JudgeKind::index && own.judge);
    if (is_its_own && !judgement.finding &&
        std::exchange(custom_call, output.call) != output.call) {
      if (const auto fault = own.judge(calls_[output.call], outputs, precision))
        judgement.finding = finding_of("verdict", *fault);
    }
    if (judgement.finding) break;
  }
  return judgement;
}

Judge::Panel& Judge::panel_for(const Results& results, PrecisionClass level) {
  Panel& panel = panels_[level];
  if (!panel.budgets.empty()) return panel;
  const double largest_input = largest_finite_input(calls_);
  for (const auto& [call, tensor, kind] : budgeted_) {
    const Tensor& truth = truth_[call].at(tensor);
    panel.budgets.emplace_back(truth, results.at(call).at(tensor).dtype(),
                               operation_.blocks(calls_[call], tensor, truth.shape()),
                               largest_input);
  }
  return panel;
}

void Judge::add_model(Panel& panel, const Precision& precision) const {
  const Results model = operation_.model(calls_, precision, panel.models++);
  for (size_t i = 0; i < budgeted_.size(); ++i) {
    panel.budgets[i].add_model(model.at(budgeted_[i].call).at(budgeted_[i].tensor));
  }
}

Judgement Judge::score(const Panel& panel, const Results& results) const {
  Judgement all;
  for (size_t i = 0; i < budgeted_.size(); ++i) {
    const Output& output = budgeted_[i];
    const Tensor& result = results[output.call].at(output.tensor);
    const Budgets::Score score = panel.budgets[i].score(result);
    Judgement one{.any_conclusive = score.any_conclusive,
                  .budgets = score.worst,
                  .relative_error = score.relative_error,
                  .is_gross = score.is_gross};
    if (score.first_failure) {
      const Line& line = score.worst_line;
      const std::string size =
          off_by(score.worst, line.error / line.signal, line.budget / line.signal);
      one.finding = finding_at(output, *score.first_failure, results, "is " + size);
      one.finding->budgets = score.worst;
      one.finding->line = score.worst_line;
      one.finding->call = output.call;
    }
    if (const auto index = score.first_inconclusive) {
      one.inconclusive = fmt::format(
          "{}, from {}", output.tensor,
          operation_.locate(calls_[output.call], output.tensor, result.shape(), *index));
    }
    all.include(one);
  }
  return all;
}

Judgement Judge::judge(const Results& results, const Precision& precision) {
  if (stepwise_) return judge_stepwise(results, precision);
  Judgement exact = judge_without_budgets(results, precision);
  if (exact.finding || budgeted_.empty()) return exact;

  Panel& panel = panel_for(results, precision.level);
  // One model may be lucky, and would then call a hopeless case conclusive.
  const int models = operation_.models;
  while (panel.models < std::min(2, models)) add_model(panel, precision);
  Judgement judgement = score(panel, results);
  while (!is_settled(judgement, panel.models, operation_.has_slow_models) &&
         panel.models < models) {
    // A score costs about as much as a quick model.
    const int wanted = operation_.has_slow_models ? panel.models + 1 : 2 * panel.models;
    while (panel.models < std::min(wanted, models)) add_model(panel, precision);
    judgement = score(panel, results);
  }
  judgement.include(exact);
  return judgement;
}

std::optional<std::string> Judge::looser_class(const Results& results, Precision precision) {
  while (precision.level < kLoosestClass) {
    precision.level = looser_than(precision.level);
    const Judgement judgement = judge(results, precision);
    if (judgement.finding) continue;
    if (!judgement.conclusive()) break;
    return fmt::format(
        "this case would pass in precision class {0}: if the kernel is meant to round that much, "
        "declare "
        "--precision {0}",
        name_of(precision.level));
  }
  return std::nullopt;
}

TensorMap Judge::row_budgets(const Results& results, const Precision& precision) {
  judge(results, precision);
  const std::vector<Budgets>& panel = panels_[precision.level].budgets;
  TensorMap rows;
  for (size_t i = 0; i < panel.size(); ++i) {
    if (budgeted_[i].call == 0) rows[budgeted_[i].tensor] = panel[i].of_rows();
  }
  return rows;
}

std::vector<Judge::OutputScores> Judge::score_rows(const Results& results,
                                                   const Precision& precision) {
  std::vector<OutputScores> scores;
  if (stepwise_) {
    for (size_t index = 0; index < calls_.size(); ++index) {
      const Calls step = step_at(index, results);
      for (OutputScores& one : Judge(operation_, step).score_rows({results.at(index)}, precision))
        scores.emplace_back(std::move(one)).call_index = index;
    }
    return scores;
  }
  judge(results, precision);
  const std::vector<Budgets>& panel = panels_[precision.level].budgets;
  for (size_t i = 0; i < panel.size(); ++i) {
    const auto& [call, tensor, kind] = budgeted_[i];
    const Tensor& result = results[call].at(tensor);
    scores.push_back({call, calls_[call], tensor, result.shape(), panel[i].score_rows(result)});
  }
  return scores;
}

}  // namespace assay
