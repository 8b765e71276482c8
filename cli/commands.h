// What each subcommand does with its parsed arguments. All throw InputError for bad input.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/cli/arguments.h"
#include "assay/report/report.h"

namespace assay::cli {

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
  std::optional<size_t> warm_up;
};

struct ReferenceArguments {
  std::string op;
  std::string inputs;
  std::string outputs;
  std::vector<std::string> options;
};

Status check_command(const CheckArguments& arguments, const Host& host);
void list_command();
void reference_command(const ReferenceArguments& arguments);

}  // namespace assay::cli
