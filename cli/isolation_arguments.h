// Where a kernel runs, and for how long.
#pragma once

#include <memory>
#include <string>

#include "assay/cli/parser.h"
#include "assay/properties/engine/runner.h"
#include "assay/properties/worker/timeout.h"

namespace assay::cli {

struct IsolationArguments {
  void declare(const Parser& command);
  TimeLimits limits() const;
  // The target must outlive it.
  std::unique_ptr<Runner> runner_for(const Target& target, const Host& host) const;

  bool in_process = false;
  std::string timeout = "60s";
  std::string compile_timeout = "10m";
};

}  // namespace assay::cli
