#include <fmt/core.h>

#include "assay/cli/commands.h"
#include "assay/core/files.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/check.h"
#include "assay/report/json.h"
#include "assay/report/terminal.h"
#include "assay/report/text.h"

namespace assay::cli {
namespace {

CheckOptions options_of(const CheckArguments& arguments) {
  CheckOptions options{.seed = arguments.seed,
                       .families = arguments.families,
                       .huge = arguments.huge,
                       .shrink = !arguments.replay,
                       .failure_folder = arguments.replay ? "" : arguments.failures};
  if (!arguments.time.empty()) options.seconds = parse_seconds(arguments.time);
  return options;
}

std::vector<Case> read_inputs(const CheckArguments& arguments, const Contract& contract) {
  std::vector<Case> cases;
  for (const std::string& path : arguments.inputs) {
    for (const Case& test_case : read_cases(path, &contract, contracts()))
      cases.push_back(test_case);
  }
  return cases;
}

}  // namespace

Status check_command(const CheckArguments& arguments, const Host& host) {
  CheckOptions options = options_of(arguments);
  options.launcher = host.launcher;
  // Loading a Python target can take many seconds, so the quick checks come first.
  if (!arguments.json.empty()) require_writable(arguments.json);
  for (const std::string& path : arguments.inputs) open_file(path);
  const std::vector<Target> targets = arguments.target.load(host);
  if (arguments.warm_up) {
    warm_up_for_check(targets.front(), options, *arguments.warm_up);
    return Status::passed;
  }

  std::vector<Report> reports;
  for (const Target& target : targets) {
    options.inputs = read_inputs(arguments, target.contract());
    {
      ProgressLine progress;
      options.progress = [&](int64_t done, int64_t total, std::string_view activity) {
        progress.show(done, total, activity);
      };
      reports.push_back(check(target, options));
    }
    const TextStyle style{.colour = wants_colour(stdout), .strict = arguments.strict};
    fmt::print("{}{}", reports.size() > 1 ? "\n" : "", to_text(reports.back(), style));
    std::fflush(stdout);
  }
  if (!arguments.json.empty())
    write_text(arguments.json, reports_to_json(reports, arguments.strict));
  return overall_status(reports, arguments.strict);
}

}  // namespace assay::cli
