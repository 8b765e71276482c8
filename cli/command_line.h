// The one command line. The `assay` program and the Python package's command both call it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "assay/core/outputs.h"
#include "assay/properties/engine/target.h"

namespace assay::cli {

// What differs between the two.
struct Host {
  std::vector<std::string> launcher{};  // The words that start this program again.
  // Loads a kernel that is not native. `overrides` is the JSON that the user's flags stand for.
  std::function<Kernel(const std::string& address, const std::string& overrides)> load_kernel{};
  // The source files that have been imported so far, which no output may overwrite.
  std::function<Paths()> imported_files = [] { return Paths{}; };
};

// `words` come after the program's name. Returns the exit status.
int run(const std::vector<std::string>& words, const Host& host);

}  // namespace assay::cli
