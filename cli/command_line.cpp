#include "assay/cli/command_line.h"

#include <fmt/core.h>

#include "assay/cli/commands.h"
#include "assay/core/error.h"

namespace assay::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  assay check                                     the built-in kernels
  assay check mine.py:kernel --reference mine.py:plain --example mine.py:make_inputs
  assay check libmine.so                          every kernel in a plugin
  assay check mykernels.py:prefill --like fla     a Python function with FLA's signature
  assay fuzz libmine.so --time 10m                a longer search
  assay replay failures/tails-3f2a81c4.safetensors libmine.so

Exit status: 0 pass, 1 fail, 2 bad usage or input, 3 nothing conclusive ran, or interrupted.)";

void add_commands(const Parser& program) {
  add_check_commands(program);
  add_probe_command(program);
  add_power_command(program);
  add_fuzz_commands(program);
  add_golden_commands(program);
  add_bench_commands(program);
  add_drift_commands(program);
  // It needs PyTorch, so the Python package's command takes it before this parser would.
  program.command(
      "evaluate", "Measure a whole model's quality with each state format (Python package only)",
      [](const Host&) -> Status { reject("evaluate needs the Python package's command"); });
  add_reference_command(program);
  add_list_command(program);
}

}  // namespace

int run(const std::vector<std::string>& words, const Host& host) {
  try {
    return static_cast<int>(parse(words, kExamples, add_commands)(host));
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "assay: out of memory\n");
  } catch (const std::exception& error) {
    fmt::print(stderr, "assay: {}\n", error.what());
  }
  return static_cast<int>(Status::bad_input);
}

}  // namespace assay::cli
