#pragma once

#include <string>
#include <vector>

#include "assay/report/report.h"

namespace assay {

// One page that loads nothing and runs no script.
std::string reports_to_html(const std::vector<Report>& reports, bool strict = false);

}  // namespace assay
