#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "assay/core/device.h"
#include "assay/core/plugin.h"
#include "assay/properties/engine/declaration.h"

namespace assay {

struct TensorFile;

// A kernel as a plugin or a language binding offers it.
struct Kernel {
  assay_kernel functions{};
  // The TARGET that names it on the command line. Empty for a kernel that has no such name.
  std::string address{};
  std::shared_ptr<void> owner{};  // Keeps the strings and the context in `functions` alive.
  // For a binding that watches the kernel from one call to the next. May be empty.
  std::function<void()> start_job{};
  // The type in which the last call returned an output, where that may be narrower than the
  // operation's. May be empty.
  std::function<std::optional<DType>(const std::string& output)> returned_type{};
  // Writes a script beside a saved case, from the call and what it should give. Returns its path,
  // or "". May be empty.
  std::function<std::string(const std::filesystem::path& saved, const TensorFile& judged)>
      write_script{};
};

// A kernel that is ready to be checked.
struct Target {
  const Operation& operation() const { return *declaration.operation; }
  std::string name() const { return kernel.functions.name; }

  Kernel kernel;
  Declaration declaration;
  Device device;
  // The flags that say what the user said about the kernel, for a command that reruns it.
  std::vector<std::string> flags{};
};

}  // namespace assay
