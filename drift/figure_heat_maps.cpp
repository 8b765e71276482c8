#include <algorithm>
#include <array>
#include <cmath>

#include "assay/drift/figure.h"
#include "assay/drift/svg_canvas.h"

namespace assay {
namespace {

constexpr double kTop = 102;
constexpr double kLeft = 40;
constexpr double kSide = 256;
constexpr double kPitch = kSide + 28;

// Each shade but the first starts at so many RMS.
constexpr std::array kSteps{0.25, 0.5, 1.0, 2.0, 4.0, 8.0};
constexpr std::array kShades{"#f7fbff", "#deebf7", "#b5d4ea", "#6baed6",
                             "#2b7bba", "#08468b", "#05122e"};

std::vector<size_t> shades_of(const Tensor& matrix) {
  const std::vector<double> values = matrix.values();
  double squares = 0;
  for (const double value : values) squares += value * value;
  const double rms = std::sqrt(squares / static_cast<double>(values.size()));
  std::vector<size_t> shades(values.size());
  std::ranges::transform(values, shades.begin(), [&](double value) {
    return std::ranges::count_if(kSteps, [&](double step) { return std::abs(value) > step * rms; });
  });
  return shades;
}

// One path for each shade, of runs down the columns: an element for each entry would take
// megabytes.
void draw_map(SvgCanvas& canvas, const Tensor& matrix, double left) {
  const int64_t rows = matrix.extent(0);
  const int64_t columns = matrix.extent(1);
  const std::vector<size_t> shades = shades_of(matrix);
  canvas.add(R"(<svg x="{}" y="{}" width="{}" height="{}" viewBox="-0.5 0 {} {}" )"
             R"(preserveAspectRatio="none" shape-rendering="crispEdges">)",
             left, kTop, kSide, kSide, columns, rows);
  canvas.add(R"(<rect x="-0.5" width="{}" height="{}" fill="{}"/>)", columns, rows, kShades[0]);
  for (size_t shade = 1; shade < kShades.size(); ++shade) {
    std::string path = "M0 0";
    int64_t pen_column = 0;
    int64_t pen_row = 0;
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t first = row;
        while (row < rows && shades[row * columns + column] == shade) ++row;
        if (row == first) continue;
        path += fmt::format("m{} {}v{}", column - pen_column, first - pen_row, row - first);
        pen_column = column;
        pen_row = row;
      }
    }
    canvas.add(R"(<path d="{}" fill="none" stroke="{}"/>)", path, kShades[shade]);
  }
  canvas.add("</svg>");
  canvas.add(R"(<rect x="{0}" y="{1}" width="{2}" height="{2}" fill="none" stroke="#888"/>)", left,
             kTop, kSide);
}

void draw_key(SvgCanvas& canvas, double left) {
  constexpr double kCell = kSide / kShades.size();
  canvas.text(left, kTop - 9, "|entry| / RMS");
  for (size_t shade = 0; shade < kShades.size(); ++shade) {
    const double top = kTop + kSide - static_cast<double>(shade + 1) * kCell;
    canvas.add(R"(<rect x="{}" y="{:.1f}" width="18" height="{:.1f}" fill="{}" stroke="#888"/>)",
               left, top, kCell, kShades[shade]);
    if (shade < kSteps.size()) canvas.text(left + 24, top + 4, fmt::format("{:g}", kSteps[shade]));
  }
}

}  // namespace

std::string draw_heat_maps(const Caption& caption, const std::string& row_label,
                           const std::string& column_label,
                           const std::vector<MatrixPicture>& maps) {
  SvgCanvas canvas;
  canvas.caption(caption.title, caption.note);
  canvas.text(-(kTop + kSide / 2), kLeft - 10, row_label,
              R"svg(text-anchor="middle" transform="rotate(-90)")svg");
  double left = kLeft;
  for (const MatrixPicture& map : maps) {
    canvas.text(left, kTop - 26, map.caption.title, SvgCanvas::kHeading);
    canvas.text(left, kTop - 9, map.caption.note, SvgCanvas::kFaint);
    draw_map(canvas, map.matrix, left);
    canvas.text(left + kSide / 2, kTop + kSide + 19, column_label, SvgCanvas::kCentred);
    left += kPitch;
  }
  draw_key(canvas, left);
  return canvas.document(left + 96, kTop + kSide + 34);
}

}  // namespace assay
