#include <fmt/core.h>

#include "assay/cli/commands.h"
#include "assay/cli/run_arguments.h"
#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/golden/stored.h"
#include "assay/golden/verify.h"
#include "assay/properties/catalogue.h"
#include "assay/report/terminal.h"
#include "assay/report/text.h"

namespace assay::cli {
namespace {

struct ExportArguments {
  std::string folder;
  std::string op;
};

bool reference_agrees(const std::vector<golden::Vector>& vectors) {
  bool agrees = true;
  int64_t by_hand = 0;
  for (const golden::Vector& vector : vectors) {
    const Results results = find_operation(vector.op, operations()).reference(vector.calls);
    by_hand += vector.by_hand.empty() ? 0 : 1;
    if (const auto fault = fault_in_reference(vector, results)) {
      print_out(fmt::format("FAIL {}  {}  in assay's own reference, {}\n", vector.op, vector.name,
                            *fault));
      agrees = false;
    }
  }
  if (agrees) {
    print_out(fmt::format("assay's reference agrees with {}, {} of them derived by hand\n\n",
                          counted(std::ssize(vectors), "golden vector"), by_hand));
  }
  return agrees;
}

Status run_verify(const RunArguments& arguments, const Host& host) {
  require_safe_outputs(arguments.output.files.paths(), arguments.target.files());
  const std::vector<golden::Vector> vectors = golden::stored_vectors();
  if (!reference_agrees(vectors)) return Status::failed;
  return arguments.judge_each(host, [&](const Target& target, Runner& runner) {
    return golden::verify(target, runner, vectors);
  });
}

Status run_export(const ExportArguments& arguments) {
  if (arguments.folder.empty()) reject("the name of the folder is empty");
  if (!arguments.op.empty()) find_operation(arguments.op, operations());
  std::vector<golden::StoredFile> files = golden::stored_files();
  std::erase_if(files, [&](const golden::StoredFile& file) {
    return !arguments.op.empty() && !file.path.starts_with(arguments.op + "/");
  });
  Paths paths(files.size(), arguments.folder);
  for (size_t i = 0; i < files.size(); ++i) paths[i] /= files[i].path;
  require_safe_outputs(paths, {});
  for (size_t i = 0; i < files.size(); ++i) write_text(paths[i], files[i].bytes);
  print_out(fmt::format("Wrote {} to {}\n", counted(std::ssize(files), "golden vector"),
                        arguments.folder));
  return Status::passed;
}

void add_verify(const Parser& golden) {
  const auto arguments = std::make_shared<RunArguments>();
  const Parser command =
      golden.command("verify", "Hold a kernel, and assay's reference, to the golden vectors",
                     [=](const Host& host) { return run_verify(*arguments, host); });
  arguments->declare(command);
  command.examples("  assay golden verify libmine.so");
}

void add_export(const Parser& golden) {
  const auto arguments = std::make_shared<ExportArguments>();
  const Parser command = golden.command("export", "Write the golden vectors as safetensors files",
                                        [=](const Host&) { return run_export(*arguments); });
  command.required("FOLDER", arguments->folder, "Gets a folder for each operation");
  command.text("--op", arguments->op, "Only this operation's");
  command.examples("  assay golden export vectors --op delta.prefill");
}

}  // namespace

void add_golden_commands(const Parser& program) {
  const Parser golden = program.command("golden", "Stored inputs and answers, for any language");
  add_verify(golden);
  add_export(golden);
}

}  // namespace assay::cli
