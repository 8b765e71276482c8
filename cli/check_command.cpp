#include <fmt/core.h>

#include "assay/cli/arguments.h"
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

struct CheckArguments {
  TargetArguments target;
  std::vector<std::string> inputs;
  std::vector<std::string> families;
  uint64_t seed = 0;
  std::string time;
  std::string json;
  std::string failures = "failures";
  bool strict = false;
  bool huge = false;
  bool replay = false;  // The inputs are shrunk already, and are not saved again.
  std::string warm_up;
};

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

Status run_check(const CheckArguments& arguments, const Host& host) {
  CheckOptions options = options_of(arguments);
  options.launcher = host.launcher;
  // Loading a Python target can take many seconds, so the quick checks come first.
  if (!arguments.json.empty()) require_writable(arguments.json);
  for (const std::string& path : arguments.inputs) open_file(path);
  const std::vector<Target> targets = arguments.target.load(host);
  if (!arguments.warm_up.empty()) {
    warm_up_for_check(targets.front(), options, std::stoul(arguments.warm_up));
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

void declare_output(const Parser& command, CheckArguments& arguments) {
  command.flag("--strict", arguments.strict, "Exit 3 if a family has no conclusive case");
  command.text("--json", arguments.json, "Write the report to this file too");
}

void add_check(const Parser& program) {
  const auto arguments = std::make_shared<CheckArguments>();
  const Parser command = program.command(
      "check", "Judge a kernel", [=](const Host& host) { return run_check(*arguments, host); });
  arguments->target.declare(command);
  command.list("--inputs", arguments->inputs, "FILE", "Judge on these inputs, and generate none");
  command.list("--family", arguments->families, "NAME", "Only this family");
  command.count("--seed", arguments->seed, "Which cases are drawn");
  command.text("--time", arguments->time, "Draw cases for so long: 30s, 10m");
  command.flag("--huge", arguments->huge, "Also the cases that take gigabytes");
  command.text("--failures", arguments->failures, "Where failing cases are saved");
  command.text("--warm-up", arguments->warm_up, "");
  declare_output(command, *arguments);
}

void add_replay(const Parser& program) {
  const auto arguments = std::make_shared<CheckArguments>();
  arguments->replay = true;
  const Parser command =
      program.command("replay", "Judge a kernel on a saved case",
                      [=](const Host& host) { return run_check(*arguments, host); });
  command.required("CASE", arguments->inputs.emplace_back(), "A file that a failing check saved");
  arguments->target.declare(command);
  declare_output(command, *arguments);
}

}  // namespace

void add_check_commands(const Parser& program) {
  add_check(program);
  add_replay(program);
}

}  // namespace assay::cli
