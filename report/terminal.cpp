#include "assay/report/terminal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

#include "assay/report/escape.h"

namespace assay {
namespace {

int own_stdout = STDOUT_FILENO;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool takes_escapes(int descriptor) { return isatty(descriptor) != 0 && variable("TERM") != "dumb"; }

}  // namespace

bool wants_colour(std::FILE* stream) {
  return takes_escapes(stream == stdout ? own_stdout : fileno(stream)) &&
         variable("NO_COLOR").empty();
}

void print_out(std::string_view text) {
  std::fflush(stdout);
  while (!text.empty()) {
    const ssize_t written = write(own_stdout, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EPIPE) {
      return;
    } else if (errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
    }
  }
}

StdoutDiversion::StdoutDiversion() : saved_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
  std::fflush(stdout);
  if (saved_ < 0) return;
  dup2(STDERR_FILENO, STDOUT_FILENO);
  if (own_stdout == STDOUT_FILENO) own_stdout = saved_;
}

StdoutDiversion::~StdoutDiversion() {
  if (saved_ < 0) return;
  std::fflush(stdout);
  dup2(saved_, STDOUT_FILENO);
  close(saved_);
  if (own_stdout == saved_) own_stdout = STDOUT_FILENO;
}

ProgressLine::ProgressLine()
    : is_wanted_(takes_escapes(STDERR_FILENO) && variable("PYTEST_CURRENT_TEST").empty()) {}

ProgressLine::~ProgressLine() { erase(); }

void ProgressLine::show(int64_t done, int64_t total, std::string_view activity) {
  if (!is_wanted_) return;
  constexpr int64_t kWidth = 20;
  const int64_t filled =
      std::clamp<int64_t>(done * kWidth / std::max<int64_t>(total, 1), 0, kWidth);
  // A line that wrapped could not be redrawn, so wrapping is off while it is written.
  fmt::print(stderr, "\r\033[K\033[?7l[{:<{}}] {}{}\033[?7h", std::string(filled, '#'), kWidth,
             total > 1 ? fmt::format("{}/{} ", done, total) : "", plain_text(activity));
  shown_ = true;
}

void ProgressLine::erase() {
  if (std::exchange(shown_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace assay
