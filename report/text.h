#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "assay/report/report.h"

namespace assay {

struct TextStyle {
  bool colour = false;
  bool strict = false;
  bool verbose = false;       // With the tables of families and properties.
  size_t failures_shown = 0;  // So many were printed as they were found, and are left out.
};

std::string to_text(const Report& report, const TextStyle& style = {});
// For one kernel of several: its failures, and one line.
std::string to_brief_text(const Report& report, const TextStyle& style = {});
// The lines that the report has for one failure.
std::string failure_text(const Report& report, const Failure& failure, const TextStyle& style = {});

// --- Words that every form of the report shares. They are not yet escaped.

struct Conclusion {
  std::string_view word;  // "PASSED"
  std::string sentence;
};

Conclusion conclusion_of(const Report& report, bool strict);
// The types and largest sizes that were judged. Empty if nothing was.
std::string extent_of(const Report& report);
std::string remark_on(const FamilyResult& family);
// The failing families that no failure describes, a line for each way in which they fail.
std::vector<std::string> other_failures(const Report& report);
std::vector<std::string> details_of(const Failure& failure);
// The notes, and the known failures that were met.
std::vector<std::string> notes_of(const Report& report);

// "1 head", "2 heads"
std::string counted(int64_t count, std::string_view noun);
// "1.3", "144", "2.5e+07"
std::string format_budgets(double budgets);
// "4.1% off; rounding explains 0.3%". Both errors are over the truth's size, which may be 0.
std::string off_by(double budgets, double relative_error, double rounding_error);
// Both numbers, with as many digits as it takes to show that they differ.
std::pair<std::string, std::string> told_apart(double a, double b);
// One line that a POSIX shell splits back into these words.
std::string shell_command(const std::vector<std::string>& words);

}  // namespace assay
