#pragma once

#include <filesystem>

#include "assay/properties/engine/shrink.h"
#include "assay/report/report.h"

namespace assay {

// Describes a failing case for the report, and saves it in `folder` unless that is empty.
Failure write_up(const Examiner& examiner, const RecipeSource& source, const FailingCase& failing,
                 const std::filesystem::path& folder);

}  // namespace assay
