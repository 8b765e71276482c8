// Small, self-contained SVG figures: a row of charts, or of heat maps.
#pragma once

#include <string>
#include <vector>

#include "assay/core/tensor.h"

namespace assay {

struct ChartPoint {
  double x;
  double y;  // A point is left out unless this is positive and finite.
};

// Its y axis is logarithmic.
struct Chart {
  std::string title;
  std::string x_label;
  bool log_x = false;
  // One for each label of the figure. A single point is drawn as a numbered dot.
  std::vector<std::vector<ChartPoint>> series{};
};

struct Caption {
  std::string title;
  std::string note;
};

std::string draw_charts(const Caption& caption, const std::vector<std::string>& labels,
                        const std::vector<Chart>& charts);

struct MatrixPicture {
  Caption caption;
  Tensor matrix;  // Its magnitudes are drawn, each map's in units of its own RMS.
};

std::string draw_heat_maps(const Caption& caption, const std::string& row_label,
                           const std::string& column_label, const std::vector<MatrixPicture>& maps);

}  // namespace assay
