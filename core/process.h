#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "assay/core/stopwatch.h"

namespace assay {

// A child process. Its standard output goes to our standard error, so that it cannot mix with a
// report, and it has a process group of its own, so that Ctrl-C is ours to handle. The group is
// killed when this object ends.
class Process {
 public:
  // The number under which the child finds `shared`.
  static constexpr int kSharedDescriptor = 3;

  // Throws std::system_error if the program cannot be started.
  explicit Process(const std::vector<std::string>& arguments, std::optional<int> shared = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  bool has_ended() const;
  double seconds() const { return age_.seconds(); }
  // Kills what is left of the group. Returns the child's status, as waitpid gives it.
  int stop();

 private:
  pid_t id_ = 0;
  std::optional<int> status_;
  Stopwatch age_;
};

// For the child: outside its parent's group, nothing else would end it if the parent were killed.
void end_with_parent();

}  // namespace assay
