#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "assay/report/report.h"

namespace assay {

struct TextStyle {
  bool colour = false;
  bool strict = false;
};

std::string to_text(const Report& report, const TextStyle& style = {});

// "1 head", "2 heads"
std::string counted(int64_t count, std::string_view noun);
// "1.3", "144", "2.5e+07"
std::string format_budgets(double budgets);
// One line that a POSIX shell splits back into these words.
std::string shell_command(const std::vector<std::string>& words);

}  // namespace assay
