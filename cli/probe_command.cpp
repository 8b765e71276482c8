#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "assay/cli/arguments.h"
#include "assay/cli/commands.h"
#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/report/terminal.h"

namespace assay::cli {
namespace {

struct ProbeArguments {
  TargetArguments target;
  IsolationArguments isolation;
  std::string output;
};

Status run_probe(const ProbeArguments& arguments, const Host& host) {
  require_safe_outputs({arguments.output}, arguments.target.files());
  TargetArguments stated = arguments.target;
  if (!nlohmann::json::parse(stated.overrides()).contains("like")) stated.like = "auto";
  const std::vector<Target> targets = stated.load_as_declared(host);
  require_safe_outputs({arguments.output}, host.imported_files());
  if (targets.size() > 1) {
    reject("there are several kernels: name one, as in {}", targets.front().kernel.address);
  }
  Target target = targets.front();
  const bool settled = adopt_conventions(target, host, arguments.isolation);
  const Declaration& found = target.declaration;
  nlohmann::json json = nlohmann::json::parse(arguments.target.overrides());
  json["op"] = target.operation().name;
  json.erase("like");
  if (!found.like.empty()) json["like"] = found.like;
  json["conventions"] = found.conventions;
  if (arguments.output.empty()) {
    print_out(fmt::format("{}\n", json.dump()));
  } else {
    write_text(arguments.output, json.dump() + "\n");
  }
  return settled ? Status::passed : Status::failed;
}

}  // namespace

void add_probe_command(const Parser& program) {
  const auto arguments = std::make_shared<ProbeArguments>();
  const Parser command =
      program.command("probe", "Find a kernel's conventions, and print them as a declaration",
                      [=](const Host& host) { return run_probe(*arguments, host); });
  arguments->target.declare(command);
  arguments->isolation.declare(command);
  command.text("-o,--output", arguments->output, "Write the declaration to this file instead");
  command.examples("  assay probe mykernels.py:prefill -o declaration.json");
}

}  // namespace assay::cli
