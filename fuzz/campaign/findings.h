// Tells which failures are the same.
#pragma once

#include <string>
#include <vector>

#include "assay/report/report.h"

namespace assay::fuzz {

// Failures are of one kind if they differ only in their numbers.
std::string kind_of(const std::string& check, const std::string& tensor,
                    const std::string& summary);

// Adds the failure, or only its count if one of its kind is there. Returns where it went.
size_t add_failure(std::vector<Failure>& failures, const Failure& failure);

}  // namespace assay::fuzz
