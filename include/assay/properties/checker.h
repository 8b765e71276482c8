// A check from C++. This header and assertion.h are what the CMake target assay::checker promises.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "assay/core/plugin.h"
#include "assay/report/report.h"

namespace assay {

// The flags of `assay check`.
struct CheckSettings {
  uint64_t seed = 0;
  std::vector<std::string> families{};         // Empty: all.
  std::map<std::string, std::string> known{};  // From a family or a property to why it fails.
  bool strict = false;
  std::string failures = "failures";  // Empty: save nothing.
};

// Like a plugin's `run`. An exception from it is a failure of the kernel.
using KernelFunction = std::function<assay_status(const assay_call&)>;

// Both run the kernel in this process. They throw std::runtime_error for a bad declaration, address
// or setting. Declarations are JSON, as in docs/declaration.md.
Report check_function(const std::string& declaration, const KernelFunction& function,
                      const CheckSettings& settings = {});
// A report for each kernel at "libmine.so" or "libmine.so:name", or for a built-in kernel.
std::vector<Report> check_plugin(const std::string& address, const std::string& overrides = "{}",
                                 const CheckSettings& settings = {});

}  // namespace assay
