#pragma once

#include <string>
#include <vector>

#include "assay/core/outputs.h"
#include "assay/report/report.h"

namespace assay {

// Where reports are to go. A form with an empty path is not written. Writing throws InputError.
struct ReportFiles {
  Paths paths() const { return {json, junit, html, markdown}; }
  void write(const std::vector<Report>& reports, bool strict) const;

  std::string json{};
  std::string junit{};
  std::string html{};
  std::string markdown{};
};

}  // namespace assay
