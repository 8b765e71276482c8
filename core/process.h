#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace assay {

// A child process. Its standard output goes to our standard error, so that it cannot mix with a
// report. It is killed if it is still running when this object ends.
class Process {
 public:
  // Throws std::system_error if the program cannot be started.
  explicit Process(const std::vector<std::string>& arguments);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // The status, as waitpid gives it.
  int wait();

 private:
  pid_t id_ = 0;
  bool running_ = true;
  int status_ = 0;
};

}  // namespace assay
