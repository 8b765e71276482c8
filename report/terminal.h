#pragma once

#include <cstdint>
#include <cstdio>
#include <string_view>

namespace assay {

// True for a terminal, unless NO_COLOR is set.
bool wants_colour(std::FILE* stream);

// Writes to the program's own stdout, past any StdoutDiversion. A reader that has left, as `head`
// does, is no error: the run goes on to its files and its exit status. SIGPIPE must be ignored.
void print_out(std::string_view text);

// While it lives, whatever is written to stdout goes to stderr, so that a kernel's prints stay out
// of the report.
class StdoutDiversion {
 public:
  StdoutDiversion();
  StdoutDiversion(const StdoutDiversion&) = delete;
  StdoutDiversion& operator=(const StdoutDiversion&) = delete;
  ~StdoutDiversion();

 private:
  int saved_;
};

// A bar on stderr, if that is a terminal and pytest is not drawing on it.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(int64_t done, int64_t total, std::string_view activity);
  // Makes way for other text.
  void erase();

 private:
  bool is_wanted_;
  bool shown_ = false;
};

}  // namespace assay
