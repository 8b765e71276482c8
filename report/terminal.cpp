#include "assay/report/terminal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

namespace assay {

bool wants_colour(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && std::getenv("NO_COLOR") == nullptr;
}

StdoutDiversion::StdoutDiversion() : saved_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
  std::fflush(stdout);
  if (saved_ >= 0) dup2(STDERR_FILENO, STDOUT_FILENO);
}

StdoutDiversion::~StdoutDiversion() {
  if (saved_ < 0) return;
  std::fflush(stdout);
  dup2(saved_, STDOUT_FILENO);
  close(saved_);
}

ProgressLine::ProgressLine() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressLine::~ProgressLine() {
  if (on_terminal_ && shown_) std::fputs("\r\033[K", stderr);
}

void ProgressLine::show(int64_t done, int64_t total, std::string_view activity) {
  constexpr double kSecondsBetweenLogLines = 10;
  if (on_terminal_) {
    fmt::print(stderr, "\r\033[K[{}/{}] {}", done, total, activity);
  } else if (!shown_ || since_shown_.seconds() >= kSecondsBetweenLogLines) {
    fmt::print(stderr, "[{}/{}] {}\n", done, total, activity);
    since_shown_ = {};
  }
  shown_ = true;
}

}  // namespace assay
