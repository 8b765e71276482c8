#include <fmt/core.h>

#include "assay/cli/arguments.h"
#include "assay/cli/commands.h"
#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/golden/stored.h"
#include "assay/golden/verify.h"
#include "assay/properties/catalogue.h"
#include "assay/report/json.h"
#include "assay/report/terminal.h"
#include "assay/report/text.h"

namespace assay::cli {
namespace {

struct VerifyArguments {
  TargetArguments target;
  std::string json;
};

struct ExportArguments {
  std::string folder;
  std::string op;
};

bool reference_agrees(const std::vector<golden::Vector>& vectors) {
  bool agrees = true;
  int64_t by_hand = 0;
  for (const golden::Vector& vector : vectors) {
    const Results results = find_contract(vector.op, contracts()).reference(vector.calls);
    by_hand += vector.by_hand.empty() ? 0 : 1;
    if (const auto fault = fault_in_reference(vector, results)) {
      fmt::print("FAIL {}  {}  in assay's own reference, {}\n", vector.op, vector.name, *fault);
      agrees = false;
    }
  }
  if (agrees) {
    fmt::print("assay's reference agrees with {}, {} of them derived by hand\n",
               counted(std::ssize(vectors), "golden vector"), by_hand);
  }
  return agrees;
}

Status run_verify(const VerifyArguments& arguments, const Host& host) {
  if (!arguments.json.empty()) require_writable(arguments.json);
  const std::vector<Target> targets = arguments.target.load(host);
  const std::vector<golden::Vector> vectors = golden::stored_vectors();
  if (!reference_agrees(vectors)) return Status::failed;
  std::vector<Report> reports;
  for (const Target& target : targets) {
    LocalRunner runner(target);
    reports.push_back(golden::verify(target, runner, vectors));
    fmt::print("\n{}", to_text(reports.back(), {.colour = wants_colour(stdout)}));
    std::fflush(stdout);
  }
  if (!arguments.json.empty()) write_text(arguments.json, reports_to_json(reports, false));
  return overall_status(reports);
}

Status run_export(const ExportArguments& arguments) {
  if (arguments.folder.empty()) reject("the name of the folder is empty");
  if (!arguments.op.empty()) find_contract(arguments.op, contracts());
  int64_t count = 0;
  for (const golden::StoredFile& file : golden::stored_files()) {
    if (!arguments.op.empty() && !file.path.starts_with(arguments.op + "/")) continue;
    write_text(std::filesystem::path(arguments.folder) / file.path, file.bytes);
    ++count;
  }
  fmt::print("Wrote {} to {}\n", counted(count, "golden vector"), arguments.folder);
  return Status::passed;
}

void add_verify(const Parser& golden) {
  const auto arguments = std::make_shared<VerifyArguments>();
  const Parser command =
      golden.command("verify", "Hold a kernel, and assay's reference, to the golden vectors",
                     [=](const Host& host) { return run_verify(*arguments, host); });
  arguments->target.declare(command);
  command.text("--json", arguments->json, "Write the report to this file too");
}

void add_export(const Parser& golden) {
  const auto arguments = std::make_shared<ExportArguments>();
  const Parser command = golden.command("export", "Write the golden vectors as safetensors files",
                                        [=](const Host&) { return run_export(*arguments); });
  command.required("FOLDER", arguments->folder, "Gets a folder for each operation");
  command.text("--op", arguments->op, "Only this operation's");
}

}  // namespace

void add_golden_commands(const Parser& program) {
  const Parser golden = program.command("golden", "Stored inputs and answers, for any language");
  add_verify(golden);
  add_export(golden);
}

}  // namespace assay::cli
