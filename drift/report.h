// The results of `assay drift` and `assay calibrate`, for people and for programs.
#pragma once

#include <string>
#include <vector>

#include "assay/drift/results.h"

namespace assay {

std::string to_text(const DriftStudy& study);
std::string to_text(const HeadChoice& choice);

// The versioned format of docs/formats.md.
std::string drift_to_json(const DriftStudy& study);

struct DriftPlot {
  const char* file_name;
  std::string (*draw)(const DriftStudy& study);  // As SVG.
};

const std::vector<DriftPlot>& drift_plots();

}  // namespace assay
