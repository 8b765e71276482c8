#pragma once

#include <cstdint>
#include <cstdio>
#include <string_view>

#include "assay/core/stopwatch.h"

namespace assay {

// True for a terminal, unless NO_COLOR is set.
bool wants_colour(std::FILE* stream);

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

// Progress on stderr: one line that is redrawn on a terminal, and a line now and then in a log.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(int64_t done, int64_t total, std::string_view activity);

 private:
  bool on_terminal_;
  bool shown_ = false;
  Stopwatch since_shown_;
};

}  // namespace assay
