// `assay power` runs in a module beside the program, libassay_power_module.so. The planted faults
// take a good part of the build's time, and no other command needs them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "assay/report/report.h"

namespace assay::cli {

struct PowerArguments {
  std::string op;
  std::vector<std::string> faults;
  std::vector<std::string> rules;
  uint64_t seed = 0;
  uint64_t false_alarms = 0;
  bool no_rules = false;
  bool shrink = false;
};

}  // namespace assay::cli

// Throws InputError.
extern "C" __attribute__((visibility("default"))) assay::Status assay_run_power(
    const assay::cli::PowerArguments& arguments);
