#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "assay/report/report.h"

namespace assay {

// A figure for each map, and their scale. `subject` says which case they show.
std::string heat_maps_to_html(const std::vector<HeatMap>& maps, std::string_view subject,
                              double limit);

}  // namespace assay
