#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "assay/report/report.h"

namespace assay {

// The versioned report format of docs/formats.md: one report for each kernel that was checked.
std::string reports_to_json(const std::vector<Report>& reports, bool strict = false);

// Throws InputError, with the path.
std::vector<Report> read_reports(const std::filesystem::path& path);

}  // namespace assay
