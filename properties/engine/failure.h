#pragma once

#include <filesystem>

#include "assay/properties/engine/shrink.h"
#include "assay/report/report.h"

namespace assay {

// Describes a failing case for the report, and saves it in `folder` unless that is empty.
// `unshrunk` is the case that it was shrunk from, if that is at hand.
Failure write_up(const Tester& tester, const RecipeSource& source, const FailingCase& failing,
                 const std::filesystem::path& folder, const FailingCase* unshrunk = nullptr);

}  // namespace assay
