#include "assay/cli/arguments.h"
#include "assay/cli/commands.h"
#include "assay/core/error.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/case_file.h"

namespace assay::cli {
namespace {

struct ReferenceArguments {
  std::string op;
  std::string inputs;
  std::string outputs;
  std::vector<std::string> options;
};

Status write_reference(const ReferenceArguments& arguments, const Host& host) {
  const Operation& operation = find_operation(arguments.op, operations());
  const Settings options = parse_assignments(arguments.options, "--option");
  if (arguments.outputs.ends_with(".npz")) {
    reject("{}: the outputs are written as safetensors, so choose another name", arguments.outputs);
  }
  if (arguments.outputs.empty()) reject("the name of the outputs' file is empty");
  Paths read = host.imported_files();
  read.emplace_back(arguments.inputs);
  require_safe_outputs({arguments.outputs}, read);

  Results results;
  for (const Case& test_case : read_unrounded_cases(arguments.inputs, operation, options)) {
    for (const TensorMap& outputs : operation.reference(test_case.calls))
      results.push_back(outputs);
  }
  TensorFile file{
      .tensors = {},
      .metadata = {{"format", "assay-outputs"}, {"version", "1"}, {"op", arguments.op}}};
  for (size_t call = 0; call < results.size(); ++call) {
    for (const auto& [name, tensor] : results[call]) {
      file.tensors[results.size() > 1 ? fmt::format("call{}/{}", call, name) : name] =
          is_floating(tensor.dtype()) ? tensor.to(DType::fp64) : tensor;
    }
  }
  write_safetensors(arguments.outputs, file);
  return Status::passed;
}

}  // namespace

void add_reference_command(const Parser& program) {
  const auto arguments = std::make_shared<ReferenceArguments>();
  const Parser command =
      program.command("reference", "Compute the true outputs, in fp64",
                      [=](const Host& host) { return write_reference(*arguments, host); });
  command.required("OP", arguments->op, "The operation");
  command.required("INPUTS", arguments->inputs, "A safetensors file");
  command.required("-o,--outputs", arguments->outputs, "The safetensors file to write");
  command.list("--option", arguments->options, "NAME=VALUE", "Such as l2norm=true");
  command.examples(
      "  assay reference delta.prefill in.safetensors -o out.safetensors --option scale=1");
}

}  // namespace assay::cli
