#include "assay/cli/command_line.h"

#include <CLI/CLI.hpp>

#include "assay/cli/commands.h"
#include "assay/core/error.h"

namespace assay::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  assay check                                     the built-in kernels
  assay check libmine.so                          every kernel in a plugin
  assay check mykernels.py:prefill --like fla     a Python function with FLA's signature
  assay replay failures/tails-3f2a81c4.safetensors libmine.so

Exit status: 0 pass, 1 fail, 2 bad usage or input, 3 nothing conclusive ran.)";

// A flag that may be repeated, and takes one value each time.
void add_list(CLI::App& command, const char* flag, std::vector<std::string>& values,
              const char* placeholder, const char* help) {
  command.add_option(flag, values, help)->allow_extra_args(false)->option_text(placeholder);
}

void add_target(CLI::App& command, TargetArguments& target) {
  command.add_option(
      "TARGET", target.address,
      "libmine.so[:kernel], package.module:function, file.py:function, or a built-in "
      "kernel. Default: the built-in kernels, on the GPU if there is one");
  command.add_option("--op", target.op, "The operation, such as delta.prefill");
  command.add_option("--like", target.like, "A preset: signature, domain and conventions");
  command.add_option("--precision", target.precision, "fp32, split, tensor-core or narrow-state");
  command.add_option("--device", target.device, "cpu or cuda")
      ->check(CLI::IsMember({"cpu", "cuda"}).description(""));
  add_list(command, "--convention", target.conventions, "NAME=VALUE", "Such as state=vk");
  add_list(command, "--domain", target.domain, "NAME=VALUES",
           "Limit the cases, as in key_dim=64,128 or tokens=1..512");
  add_list(command, "--promise", target.promises, "NAME",
           "deterministic, batch-invariant or graph");
  add_list(command, "--rounds", target.rounds, "NAME",
           "beta or normalised: rounded to the input type");
  command.add_option("--variants", target.variants,
                     "How many combinations of type and sizes a slow compiler gets");
  command.add_option("--declaration", target.declaration,
                     "Any of the above as JSON, or a file of it");
}

void add_output(CLI::App& command, CheckArguments& arguments) {
  command.add_flag("--strict", arguments.strict, "Exit 3 if a family has no conclusive case");
  command.add_option("--json", arguments.json, "Write the report to this file too");
}

CLI::App* add_check(CLI::App& app, CheckArguments& arguments) {
  CLI::App* command = app.add_subcommand("check", "Judge a kernel");
  add_target(*command, arguments.target);
  add_list(*command, "--inputs", arguments.inputs, "FILE",
           "Judge on these inputs, and generate none");
  add_list(*command, "--family", arguments.families, "NAME", "Only this family");
  command->add_option("--seed", arguments.seed, "Which cases are drawn")
      ->check(CLI::TypeValidator<uint64_t>(""));
  command->add_option("--time", arguments.time, "Draw cases for so long: 30s, 10m");
  command->add_flag("--huge", arguments.huge, "Also the cases that take gigabytes");
  command->add_option("--failures", arguments.failures, "Where failing cases are saved")
      ->capture_default_str();
  add_output(*command, arguments);
  command->add_option("--warm-up", arguments.warm_up)->group("");
  return command;
}

CLI::App* add_replay(CLI::App& app, CheckArguments& arguments) {
  CLI::App* command = app.add_subcommand("replay", "Judge a kernel on a saved case");
  command
      ->add_option_function<std::string>(
          "CASE", [&](const std::string& path) { arguments.inputs = {path}; },
          "A file that a failing check saved")
      ->required();
  add_target(*command, arguments.target);
  add_output(*command, arguments);
  return command;
}

CLI::App* add_reference(CLI::App& app, ReferenceArguments& arguments) {
  CLI::App* command = app.add_subcommand("reference", "Compute the true outputs, in fp64");
  command->add_option("OP", arguments.op, "The operation")->required();
  command->add_option("INPUTS", arguments.inputs, "A safetensors file")->required();
  command->add_option("-o,--outputs", arguments.outputs, "The safetensors file to write")
      ->required();
  add_list(*command, "--option", arguments.options, "NAME=VALUE", "Such as l2norm=true");
  return command;
}

Status parse_and_run(const std::vector<std::string>& words, const Host& host) {
  CLI::App app("assay tells the author of a GPU kernel whether it is right.", "assay");
  app.footer(kExamples);
  app.set_version_flag("--version", "assay " ASSAY_VERSION);
  app.require_subcommand(0, 1);
  CheckArguments check_arguments;
  ReferenceArguments reference_arguments;
  const CLI::App* check = add_check(app, check_arguments);
  const CLI::App* replay = add_replay(app, check_arguments);
  const CLI::App* reference = add_reference(app, reference_arguments);
  const CLI::App* list =
      app.add_subcommand("list", "Show the operations, families, presets and built-in kernels");
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Status::passed : Status::bad_input;
  }

  check_arguments.replay = replay->parsed();
  if (check->parsed() || replay->parsed()) return check_command(check_arguments, host);
  if (reference->parsed()) {
    reference_command(reference_arguments);
  } else if (list->parsed()) {
    list_command();
  } else {
    fmt::print(stderr, "{}", app.help());
    return Status::bad_input;
  }
  return Status::passed;
}

}  // namespace

int run(const std::vector<std::string>& words, const Host& host) {
  try {
    return static_cast<int>(parse_and_run(words, host));
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "assay: out of memory\n");
  } catch (const std::exception& error) {
    fmt::print(stderr, "assay: {}\n", error.what());
  }
  return static_cast<int>(Status::bad_input);
}

}  // namespace assay::cli
