#pragma once

#include <string>
#include <vector>

#include "assay/report/report.h"

namespace assay {

// The verdicts and the failures, short enough for a CI job's summary.
std::string reports_to_markdown(const std::vector<Report>& reports, bool strict = false);

}  // namespace assay
