#include "assay/report/markdown.h"

#include <fmt/core.h>

#include "assay/report/escape.h"
#include "assay/report/text.h"

namespace assay {

std::string reports_to_markdown(const std::vector<Report>& reports, bool strict) {
  std::string table = "| kernel | operation | verdict | |\n|---|---|---|---|\n";
  std::string details;
  for (const Report& report : reports) {
    const auto [word, sentence] = conclusion_of(report, strict);
    const std::string target = markdown_text(report.target);
    const std::string extent = extent_of(report);
    table += fmt::format(
        "| {} | {} | **{}** | {} |\n", target, markdown_text(report.op), word,
        markdown_text(extent.empty() ? sentence : fmt::format("{}; {}", sentence, extent)));
    for (const Failure& failure : report.failures) {
      // An element that HTML closes, since text could close a fence.
      details += fmt::format("\n**{}**\n\n<pre>{}</pre>\n", target,
                             markup_text(failure_text(report, failure)));
    }
    for (const std::string& line : other_failures(report)) {
      details += fmt::format("\n{} also fails {}\n", target, markdown_text(line));
    }
    for (const KnownFailure& known : report.known) {
      if (known.cases == 0) continue;
      details += fmt::format("\nKnown failure of {} in {}: {}\n", target, markdown_text(known.name),
                             markdown_text(known.reason));
    }
  }
  return table + details;
}

}  // namespace assay
