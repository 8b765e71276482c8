#include "assay/cli/run_arguments.h"

#include <fmt/ranges.h>

#include "assay/core/interruption.h"
#include "assay/report/escape.h"
#include "assay/report/terminal.h"
#include "assay/report/text.h"

namespace assay::cli {
namespace {

// One failure among dozens of reports would otherwise scroll away.
std::string summary_of(const std::vector<Report>& reports, bool strict) {
  std::vector<std::string> others;
  for (const Report& report : reports) {
    const std::string_view word = conclusion_of(report, strict).word;
    if (word != "PASSED") others.push_back(fmt::format("; {} {}", word, plain_text(report.target)));
  }
  return fmt::format("{} of {} kernels passed{}", reports.size() - others.size(), reports.size(),
                     fmt::join(others, ""));
}

}  // namespace

void ReportArguments::declare(const Parser& command) {
  command.flag("--strict", strict, "Exit 3 if a family has no conclusive case");
  command.text("--json", files.json, "Write the report to this file too");
  command.text("--junit", files.junit, "The same as JUnit XML");
  command.text("--html", files.html, "The same as one self-contained page");
  command.text("--markdown", files.markdown, "The same as a short summary, for a CI job");
}

void ReportArguments::print(const Report& report, bool is_first) const {
  const TextStyle style{.colour = wants_colour(stdout), .strict = strict};
  fmt::print("{}{}", is_first ? "" : "\n", to_text(report, style));
  std::fflush(stdout);
}

Status ReportArguments::finish(const std::vector<Report>& reports) const {
  if (reports.size() > 1) fmt::print("\n{}\n", summary_of(reports, strict));
  files.write(reports, strict);
  return overall_status(reports, strict);
}

void RunArguments::declare(const Parser& command) {
  target.declare(command);
  output.declare(command);
  isolation.declare(command);
}

Status RunArguments::judge_each(const Host& host, const Judge& judge) const {
  // Loading a Python target can take many seconds, so the quick checks come first.
  isolation.limits();
  Paths read = target.files();
  read.insert(read.end(), inputs.begin(), inputs.end());
  require_safe_outputs(output.files.paths(), read, folders);
  const std::vector<Target> targets = [&] {
    const StdoutDiversion diversion;
    return target.load(host, isolation);
  }();
  require_safe_outputs(output.files.paths(), host.imported_files());
  const auto report_on = [&](const Target& one) {
    const StdoutDiversion diversion;
    return judge(one, *isolation.runner_for(one, host));
  };
  const InterruptionScope scope;
  std::vector<Report> reports;
  for (const Target& one : targets) {
    reports.push_back(report_on(one));
    output.print(reports.back(), reports.size() == 1);
    if (!reports.back().complete) break;
  }
  return output.finish(reports);
}

}  // namespace assay::cli
