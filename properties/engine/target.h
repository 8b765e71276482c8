#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "assay/core/device.h"
#include "assay/core/plugin.h"
#include "assay/properties/engine/declaration.h"

namespace assay {

// A kernel as a plugin or a language binding offers it.
struct Kernel {
  assay_kernel functions{};
  // The TARGET that names it on the command line. Empty for a kernel that has no such name.
  std::string address{};
  std::shared_ptr<void> owner{};  // Keeps the strings and the context in `functions` alive.
  // For a binding that watches the kernel from one call to the next. May be empty.
  std::function<void()> start_job{};
};

// A kernel that is ready to be checked.
struct Target {
  const Contract& contract() const { return *declaration.contract; }
  std::string name() const { return kernel.functions.name; }

  Kernel kernel;
  Declaration declaration;
  Device device;
  // The flags that say what the user said about the kernel, for a command that reruns it.
  std::vector<std::string> flags{};
};

}  // namespace assay
