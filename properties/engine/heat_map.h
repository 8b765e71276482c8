#pragma once

#include <vector>

#include "assay/properties/engine/tester.h"
#include "assay/report/report.h"

namespace assay {

// Runs the kernel on the case again, and maps the outputs that are furthest off. None if the kernel
// gives no result, or no output has budgets.
std::vector<HeatMap> heat_maps_of(const Tester& tester, const Case& test_case);

}  // namespace assay
