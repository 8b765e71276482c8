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

bool holds_poison(const Tensor& tensor, int64_t index) {
  const size_t size = size_of(tensor.dtype());
  return std::ranges::all_of(tensor.bytes().subspan(index * size, size),
                             [](std::byte byte) { return byte == kPoison; });
}

// More models only raise a budget, so they cannot turn a pass into a failure. A few more make the
// reported figure typical, and one near the limit, which would alarm its reader, has met them all.
bool is_settled(const Judgement& judgement, int models) {
  constexpr double kTypical = 2;
  constexpr int kEnoughModels = 4;
  const double accepted = models >= kEnoughModels ? kBudgetLimit / 2 : kTypical;
  return !judgement.finding && judgement.budgets <= accepted;
}

Finding finding_of(const char* check, const Complaint& complaint) {
  return {.check = check,
          .tensor = complaint.tensor,
          .summary = complaint.summary,
          .where = complaint.where};
}

}  // namespace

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

Judge::Judge(const Contract& contract, const Calls& calls)
    : contract_(contract),
      calls_(calls),
      stepwise_(contract.outline().judged_stepwise && calls.size() > 1),
      truth_(stepwise_ ? Results{} : contract.reference(calls)) {
  for (size_t call = 0; call < truth_.size(); ++call) {
    for (const TensorSpec& spec : contract.outline().tensors) {
      if (!truth_[call].contains(spec.name)) continue;
      const JudgeKind kind = contract.judge_kind(calls[call], spec.name, truth_[call]);
      (kind == JudgeKind::budget ? budgeted_ : others_).push_back({call, spec.name, kind});
    }
  }
}

Finding Judge::finding_at(const Output& output, int64_t index, const Results& results,
                          const std::string& fault) const {
  const Tensor& result = results[output.call].at(output.tensor);
  const double value = result.get(index);
  std::string summary = fault;
  if (is_floating(result.dtype()) && holds_poison(result, index)) {
    summary = "holds poison: it was not written, or comes from outside a tensor";
  } else if (!std::isfinite(value)) {
    summary = "is not finite";
  }
  return {.check = "verdict",
          .tensor = output.tensor,
          .summary = fmt::format("{} {}", output.tensor, summary),
          .where = fmt::format(
              "starts at {}{}: {:.6g}, not {:.6g}",
              contract_.locate(calls_[output.call], output.tensor, result.shape(), index),
              calls_.size() > 1 ? fmt::format(" in call {}", output.call) : "", value,
              truth_[output.call].at(output.tensor).get(index))};
}

Calls Judge::step_at(size_t index, const Results& results) const {
  Calls step{calls_[index]};
  for (const auto& [name, tensor] : index > 0 ? results.at(index - 1) : TensorMap{}) {
    if (contract_.tensor(name)->role == Role::in_out) step[0].inputs.try_emplace(name, tensor);
  }
  return step;
}

Judgement Judge::judge_stepwise(const Results& results, const Precision& precision) const {
  Judgement all;
  for (size_t index = 0; index < calls_.size() && !all.finding; ++index) {
    const Calls step = step_at(index, results);
    const Judgement one = Judge(contract_, step).judge({results.at(index)}, precision);
    all = {.finding = one.finding,
           .conclusive = all.conclusive || one.conclusive,
           .budgets = std::max(all.budgets, one.budgets),
           .relative_error = std::max(all.relative_error, one.relative_error)};
    if (all.finding) all.finding->summary += fmt::format(", in call {}", index);
  }
  return all;
}

Judgement Judge::judge_without_budgets(const Results& results, const Precision& precision) const {
  if (const auto stray = contract_.stray_write(calls_, results)) {
    return {.finding = finding_of("guard", *stray)};
  }
  Judgement judgement;
  std::optional<size_t> custom_call;  // The last that has been judged.
  for (const Output& output : others_) {
    const TensorMap& outputs = results.at(output.call);
    const Tensor& truth = truth_[output.call].at(output.tensor);
    judgement.conclusive |= truth.size() > 0;
    if (output.kind == JudgeKind::custom) {
      if (std::exchange(custom_call, output.call) == output.call) continue;
      if (const auto fault = contract_.judge_custom(calls_[output.call], outputs, precision))
        judgement.finding = finding_of("verdict", *fault);
    } else if (const auto index = first_difference(outputs.at(output.tensor), truth)) {
      judgement.finding = finding_at(output, *index, results, "is wrong where nothing is rounded");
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
                               contract_.blocks(calls_[call], tensor, truth.shape()),
                               largest_input);
  }
  return panel;
}

void Judge::add_model(Panel& panel, const Precision& precision) const {
  const Results model = contract_.model(calls_, precision, panel.models++);
  for (size_t i = 0; i < budgeted_.size(); ++i) {
    panel.budgets[i].add_model(model.at(budgeted_[i].call).at(budgeted_[i].tensor));
  }
}

Judgement Judge::score(const Panel& panel, const Results& results) const {
  std::set<int64_t> present;
  std::set<int64_t> inconclusive;
  for (const Budgets& budgets : panel.budgets) budgets.classify_groups(present, inconclusive);

  Judgement judgement{.conclusive = present.size() > inconclusive.size()};
  for (size_t i = 0; i < budgeted_.size(); ++i) {
    const Output& output = budgeted_[i];
    const auto score = panel.budgets[i].score(results[output.call].at(output.tensor), inconclusive);
    judgement.relative_error = std::max(judgement.relative_error, score.relative_error);
    if (score.first_failure && score.worst > judgement.budgets) {
      Finding finding = finding_at(
          output, *score.first_failure, results,
          fmt::format("is {} budgets off (limit {})", format_budgets(score.worst), kBudgetLimit));
      finding.budgets = score.worst;
      judgement.finding = finding;
    }
    judgement.budgets = std::max(judgement.budgets, score.worst);
  }
  return judgement;
}

Judgement Judge::judge(const Results& results, const Precision& precision) {
  if (stepwise_) return judge_stepwise(results, precision);
  Judgement exact = judge_without_budgets(results, precision);
  if (exact.finding || budgeted_.empty()) return exact;

  Panel& panel = panel_for(results, precision.level);
  // One model may be lucky, and would then call a hopeless case conclusive.
  const int models = contract_.outline().models;
  while (panel.models < std::min(2, models)) add_model(panel, precision);
  Judgement judgement = score(panel, results);
  while (!is_settled(judgement, panel.models) && panel.models < models) {
    const int doubled = std::min(2 * panel.models, models);
    while (panel.models < doubled) add_model(panel, precision);
    judgement = score(panel, results);
  }
  judgement.conclusive |= exact.conclusive;
  return judgement;
}

std::vector<Judge::OutputScores> Judge::score_rows(const Results& results,
                                                   const Precision& precision) {
  std::vector<OutputScores> scores;
  if (stepwise_) {
    for (size_t index = 0; index < calls_.size(); ++index) {
      const Calls step = step_at(index, results);
      for (OutputScores& one : Judge(contract_, step).score_rows({results.at(index)}, precision))
        scores.emplace_back(std::move(one)).call_index = index;
    }
    return scores;
  }
  judge(results, precision);
  const std::vector<Budgets>& panel = panels_[precision.level].budgets;
  std::set<int64_t> present;
  std::set<int64_t> inconclusive;
  for (const Budgets& budgets : panel) budgets.classify_groups(present, inconclusive);
  for (size_t i = 0; i < panel.size(); ++i) {
    const auto& [call, tensor, kind] = budgeted_[i];
    const Tensor& result = results[call].at(tensor);
    scores.push_back(
        {call, calls_[call], tensor, result.shape(), panel[i].score_rows(result, inconclusive)});
  }
  return scores;
}

}  // namespace assay
