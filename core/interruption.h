// Ctrl-C as a request to finish.
#pragma once

#include <csignal>

namespace assay {

// While it lives, SIGINT and SIGTERM only set interrupted(). One that comes more than a second
// after the first ends the process as usual.
class InterruptionScope {
 public:
  InterruptionScope();
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;
  ~InterruptionScope();

 private:
  struct sigaction old_interrupt_{};
  struct sigaction old_terminate_{};
};

// Always false outside a scope.
bool interrupted();

}  // namespace assay
