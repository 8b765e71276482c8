#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "assay/core/median.h"
#include "assay/drift/report.h"
#include "assay/report/text.h"

namespace assay {
namespace {

using Row = std::vector<std::string>;

// The first column is aligned to the left, and the others to the right. Cells are ASCII.
std::string table(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:<{}}", row[0], widths[0]);
    for (size_t i = 1; i < row.size(); ++i) text += fmt::format("  {:>{}}", row[i], widths[i]);
    text += '\n';
  }
  return text;
}

std::string heading(const CaptureSummary& capture) {
  const ModelShape& model = capture.model;
  return fmt::format("{}: {} of {} key and {} of {} × {}; {} in {}\n", capture.file,
                     counted(model.layers, "layer"), model.key_heads,
                     counted(model.value_heads, "value head"), model.key_dim, model.value_dim,
                     counted(capture.tokens, "token"), counted(capture.sequences, "sequence"));
}

std::string two_places(std::optional<double> value) {
  return value ? fmt::format("{:.2f}", *value) : "-";
}

std::string error_text(double error) {
  return error > 0 && error < 1e-3 ? fmt::format("{:.1e}", error) : fmt::format("{:.4f}", error);
}

std::string scheme_table(const DriftStudy& study) {
  const bool with_share = study.schemes.front().memory_share.has_value();
  std::vector<Row> rows{{"scheme", "bits", "formula", "paper", "allocated", "bytes/seq",
                         "frobenius", "column", "output"}};
  if (with_share) rows[0].emplace_back("memory");
  for (const SchemeResult& scheme : study.schemes) {
    const ResidentBits& bits = scheme.bits;
    rows.push_back({scheme.name, two_places(bits.resident), two_places(bits.formula),
                    two_places(bits.printed), two_places(bits.allocated),
                    bits.sequence_bytes ? std::to_string(*bits.sequence_bytes) : "-",
                    error_text(scheme.drift.frobenius), error_text(scheme.drift.column),
                    error_text(scheme.drift.output)});
    if (with_share) rows.back().push_back(fmt::format("{:.1f}%", 100 * *scheme.memory_share));
  }
  return table(rows);
}

std::string finding_table(const std::vector<PaperFinding>& findings) {
  const auto word = [](const Agreement& agreement) {
    return fmt::format("{} ({})", agreement.holds ? "yes" : "no", agreement.layers);
  };
  std::vector<Row> rows{
      {"the paper's findings (layers that agree)", "frobenius", "column", "output"}};
  for (const PaperFinding& finding : findings)
    rows.push_back(
        {finding.claim, word(finding.frobenius), word(finding.column), word(finding.output)});
  return table(rows);
}

// Measured over predicted error, for the heads that have both.
std::vector<double> model_ratios(const std::vector<HeadScore>& heads) {
  std::vector<double> ratios;
  for (const HeadScore& head : heads) {
    const double ratio = head.measured_error.value_or(NAN) / head.retained_error;
    if (std::isfinite(ratio)) ratios.push_back(ratio);
  }
  return ratios;
}

std::string wide_share(const LayerChoice& layer, const auto& error_of) {
  double wide = 0;
  double all = 0;
  for (const int64_t head : layer.wide_heads) wide += error_of(layer.heads[head]);
  for (const HeadScore& head : layer.heads) all += error_of(head);
  return std::isnormal(all) ? fmt::format("{:.0f}%", 100 * wide / all) : "-";
}

}  // namespace

std::string to_text(const DriftStudy& study) {
  std::string text = heading(study.capture);
  if (study.prompt > 0)
    text +=
        fmt::format("each sequence starts with a prompt of {}\n", counted(study.prompt, "token"));
  text += fmt::format("\n{}", scheme_table(study));
  text +=
      "\nBits are for each entry of the state; the paper's are for 128 × 128 with two value heads "
      "to a key head.\nErrors are relative to the unrounded run: the median over layers, for the "
      "decoded tokens.\n";
  const AxisResult& axis = study.axis;
  text += fmt::format(
      "\naxis statistic, group {}: {:.2f}; with u permuted {:.2f}; with k permuted {:.2f}\n",
      axis.group, axis.ratios[0], axis.ratios[1], axis.ratios[2]);
  if (!study.findings.empty()) text += fmt::format("\n{}", finding_table(study.findings));
  if (!study.notes.empty()) text += fmt::format("\nnote: {}\n", fmt::join(study.notes, "\nnote: "));
  return text;
}

std::string to_text(const HeadChoice& choice) {
  std::vector<Row> rows{
      {"layer", "wide heads", "predicted share", "measured share", "measured/predicted"}};
  for (const LayerChoice& layer : choice.layers) {
    const std::vector<double> ratios = model_ratios(layer.heads);
    rows.push_back(
        {std::to_string(rows.size() - 1), fmt::format("{}", fmt::join(layer.wide_heads, " ")),
         wide_share(layer, [](const HeadScore& head) { return head.retained_error; }),
         wide_share(layer, [](const HeadScore& head) { return head.measured_error.value_or(0); }),
         ratios.empty() ? "-" : two_places(median_of(ratios))});
  }
  return heading(choice.capture) + "\n" + table(rows) +
         "\nA share is that of the wide heads in their layer's retained error, were all heads "
         "narrow.\nThe last column is for the median head.\n";
}

}  // namespace assay
