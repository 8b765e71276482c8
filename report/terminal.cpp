#include "assay/report/terminal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "assay/report/escape.h"

namespace assay {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool takes_escapes(int descriptor) { return isatty(descriptor) != 0 && variable("TERM") != "dumb"; }

}  // namespace

bool wants_colour(std::FILE* stream) {
  return takes_escapes(fileno(stream)) && variable("NO_COLOR").empty();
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

ProgressLine::ProgressLine() : on_terminal_(takes_escapes(STDERR_FILENO)) {}

ProgressLine::~ProgressLine() {
  if (on_terminal_ && shown_) std::fputs("\r\033[K", stderr);
}

void ProgressLine::show(int64_t done, int64_t total, std::string_view activity) {
  constexpr double kSecondsBetweenLogLines = 10;
  if (on_terminal_) {
    fmt::print(stderr, "\r\033[K[{}/{}] {}", done, total, plain_text(activity));
  } else if (!shown_ || since_shown_.seconds() >= kSecondsBetweenLogLines) {
    fmt::print(stderr, "[{}/{}] {}\n", done, total, plain_text(activity));
    since_shown_ = {};
  }
  shown_ = true;
}

}  // namespace assay
