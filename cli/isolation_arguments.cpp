#include "assay/cli/isolation_arguments.h"

#include "assay/cli/arguments.h"
#include "assay/properties/worker/worker_runner.h"

namespace assay::cli {

void IsolationArguments::declare(const Parser& command) {
  command.text("--timeout", timeout, "A call that takes longer is a hang");
  command.text("--compile-timeout", compile_timeout,
               "The same for a first call with new types or sizes, which may compile");
  command.flag("--in-process", in_process,
               "No worker process: for debuggers and sanitizers. A crash then ends the run");
}

TimeLimits IsolationArguments::limits() const {
  return {.call = parse_seconds(timeout), .first_call = parse_seconds(compile_timeout)};
}

std::unique_ptr<Runner> IsolationArguments::runner_for(const Target& target,
                                                       const Host& host) const {
  if (in_process || host.launcher.empty()) return std::make_unique<LocalRunner>(target);
  return std::make_unique<WorkerRunner>(target, host.launcher, limits());
}

}  // namespace assay::cli
