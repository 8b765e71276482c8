// What the commands that judge a kernel share: where it runs, and where the reports go.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "assay/cli/arguments.h"
#include "assay/report/files.h"

namespace assay::cli {

struct ReportArguments {
  void declare(const Parser& command);
  // As soon as it is found. The kernel's report then leaves it out.
  void print(const Target& target, const Failure& failure);
  // One of several kernels gets its failures and one line, unless `verbose`.
  void print(const Report& report, bool is_one_of_several) const;
  // Writes the files that were asked for.
  Status finish(const std::vector<Report>& reports) const;

  ReportFiles files;
  bool strict = false;
  bool verbose = false;
  std::map<std::string, size_t> failures_shown;  // By the kernel's name.
};

struct RunArguments {
  using Judge = std::function<Report(const Target&, Runner&)>;
  // The report on one kernel, from a runner of its own.
  using JudgeOne = std::function<Report(const Target&, const Judge&)>;
  // Judges the kernels in any way, and hands over their reports in order.
  using Schedule = std::function<void(const std::vector<Target>&, const JudgeOne&,
                                      const std::function<void(const Report&)>& deliver)>;

  void declare(const Parser& command);
  // Loads the kernels, and reports on each in turn. Ctrl-C cuts that short.
  Status judge_each(const Host& host, const Judge& judge) const;
  Status judge_all(const Host& host, const Schedule& schedule) const;

  TargetArguments target;
  ReportArguments output;
  IsolationArguments isolation;
  // What else the command reads, and the folders that it adds to. No report may overwrite them.
  Paths inputs;
  Paths folders;
};

}  // namespace assay::cli
