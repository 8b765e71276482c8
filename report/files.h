#pragma once

#include <string>
#include <vector>

#include "assay/report/report.h"

namespace assay {

// Where reports are to go. A form with an empty path is not written. Both functions throw
// InputError.
struct ReportFiles {
  // So that a long run does not end in a path that cannot be written.
  void require_usable() const;
  void write(const std::vector<Report>& reports, bool strict) const;

  std::string json{};
  std::string junit{};
  std::string html{};
  std::string markdown{};
};

}  // namespace assay
