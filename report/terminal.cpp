#include "assay/report/terminal.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

namespace assay {

bool wants_colour(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && std::getenv("NO_COLOR") == nullptr;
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
