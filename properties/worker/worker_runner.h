#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "assay/core/process.h"
#include "assay/properties/worker/messages.h"
#include "assay/properties/worker/timeout.h"

namespace assay {

// Runs the kernel in another process, which is started on demand, and again after each mishap.
// Besides a LocalRunner's faults it throws those of the checks "crash" and "hang". It throws
// InputError if a worker cannot load the target.
class WorkerRunner : public Runner {
 public:
  // `launcher` starts the command line. The target must have an address, and outlive the runner.
  WorkerRunner(const Target& target, std::vector<std::string> launcher, const TimeLimits& limits);
  ~WorkerRunner() override;

  Results run(const Job& job) override;
  double kernel_seconds() const override { return kernel_seconds_; }

 private:
  void start();
  void dismiss();
  // Gives the worker a moment to end by itself. "a segmentation fault (SIGSEGV)"
  std::string cause_of_end();
  void allow(double seconds);
  void on_idle();
  Reply exchange(const Job& job);

  const Target& target_;
  std::vector<std::string> command_;
  TimeLimits limits_;
  Timeout timeout_;
  std::optional<Process> process_;
  std::optional<Channel> channel_;
  std::set<std::string> variants_run_;  // By this worker.
  double allowed_seconds_ = 0;
  double idle_seconds_ = 0;
  bool seen_ended_ = false;
  double kernel_seconds_ = 0;
};

}  // namespace assay
