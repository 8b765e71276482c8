#pragma once

#include <string>
#include <vector>

#include "assay/report/report.h"

namespace assay {

// A suite for each kernel, with a test for each family and one for the verdict as a whole. The last
// fails whenever the exit status is not 0, so that a run that judged nothing does not look green.
std::string reports_to_junit(const std::vector<Report>& reports, bool strict = false);

}  // namespace assay
