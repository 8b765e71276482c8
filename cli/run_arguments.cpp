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
  command.flag("-v,--verbose", verbose, "Also print a table of the families and properties");
  command.flag("--strict", strict, "Exit 3 if a family has no conclusive case");
  command.text("--json", files.json, "Write the report to this file too");
  command.text("--junit", files.junit, "The same as JUnit XML");
  command.text("--html", files.html, "The same as one self-contained page");
  command.text("--markdown", files.markdown, "The same as a short summary, for a CI job");
}

void ReportArguments::print(const Target& target, const Failure& failure) {
  const Report report{.op = target.operation().name};
  print_out(failure_text(report, failure, {.colour = wants_colour(stdout)}) + "\n");
  ++failures_shown[target.name()];
}

void ReportArguments::print(const Report& report, bool is_one_of_several) const {
  const auto shown = failures_shown.find(report.target);
  const TextStyle style{.colour = wants_colour(stdout),
                        .strict = strict,
                        .verbose = verbose,
                        .failures_shown = shown == failures_shown.end() ? 0 : shown->second};
  if (!is_one_of_several) return print_out(to_text(report, style));
  print_out(verbose ? to_text(report, style) + "\n" : to_brief_text(report, style));
}

Status ReportArguments::finish(const std::vector<Report>& reports) const {
  if (reports.size() > 1) print_out(summary_of(reports, strict) + "\n");
  files.write(reports, strict);
  return overall_status(reports, strict);
}

void RunArguments::declare(const Parser& command) {
  target.declare(command);
  output.declare(command);
  isolation.declare(command);
}

Status RunArguments::judge_each(const Host& host, const Judge& judge) const {
  return judge_all(host, [&](const auto& targets, const auto& judge_one, const auto& deliver) {
    for (const Target& one : targets) {
      deliver(judge_one(one, judge));
      if (interrupted()) break;
    }
  });
}

Status RunArguments::judge_all(const Host& host, const Schedule& schedule) const {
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
  const auto judge_one = [&](const Target& one, const Judge& judge) {
    const StdoutDiversion diversion;
    return judge(one, *isolation.runner_for(one, host));
  };
  const InterruptionScope scope;
  std::vector<Report> reports;
  schedule(targets, judge_one, [&](const Report& report) {
    output.print(report, targets.size() > 1);
    reports.push_back(report);
  });
  return output.finish(reports);
}

}  // namespace assay::cli
