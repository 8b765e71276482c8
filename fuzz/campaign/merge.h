#pragma once

#include <filesystem>
#include <vector>

#include "assay/report/report.h"

namespace assay::fuzz {

// One report for each kernel, from the files of a campaign's shards. It is incomplete if a shard is
// missing. Throws InputError, with the path, for a shard that comes twice or from another campaign.
std::vector<Report> merge_reports(const std::vector<std::filesystem::path>& paths);

}  // namespace assay::fuzz
