#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>

#include "assay/drift/figure.h"
#include "assay/drift/svg_canvas.h"

namespace assay {
namespace {

constexpr double kTop = 84;
constexpr double kHeight = 340;
constexpr double kGutter = 62;
constexpr double kAllCharts = 900;
constexpr double kLegendRow = 20;

// Okabe and Ito's, which the colour-blind can tell apart. Later series repeat them, dashed.
constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                              "#e69f00", "#56b4e9", "#333333"};

const char* colour_of(size_t series) { return kColours[series % kColours.size()]; }

bool is_shown(const ChartPoint& point) { return point.y > 0 && std::isfinite(point.y); }

class Scale {
 public:
  // `from` and `to` are the pixels of its two ends.
  Scale(const Chart& chart, double ChartPoint::* coordinate, bool logarithmic, double from,
        double to)
      : logarithmic_(logarithmic), from_(from), to_(to) {
    std::vector<double> places;
    for (const std::vector<ChartPoint>& series : chart.series) {
      for (const ChartPoint& point : series) {
        if (is_shown(point)) places.push_back(place(point.*coordinate));
      }
    }
    if (places.empty()) return;
    const auto [least, most] = std::ranges::minmax(places);
    const double margin = logarithmic ? std::max(0.06 * (most - least), 0.05) : 0;
    low_ = logarithmic ? least - margin : 0;
    high_ = most + margin;
  }

  double pixel(double value) const {
    return from_ + (to_ - from_) * (place(value) - low_) / (high_ - low_);
  }

  // Round numbers, as finely as leaves room for their labels.
  std::vector<double> ticks() const {
    constexpr size_t kMostTicks = 8;
    if (!logarithmic_) {
      double step = 1;
      while (high_ / step > 5) step *= 2;
      std::vector<double> found;
      for (int i = 0; i * step <= high_; ++i) found.push_back(i * step);
      return found;
    }
    for (const std::vector<double>& leads : std::vector<std::vector<double>>{
             {1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8}, {1, 1.5, 2, 3, 5, 7}, {1, 2, 5}, {1, 3}}) {
      if (std::vector<double> found = multiples(leads, 1); found.size() <= kMostTicks) return found;
    }
    return multiples({1}, static_cast<int>(high_ - low_) / static_cast<int>(kMostTicks) + 1);
  }

 private:
  double place(double value) const { return logarithmic_ ? std::log10(value) : value; }

  std::vector<double> multiples(const std::vector<double>& leads, int decades_apart) const {
    std::vector<double> found;
    for (auto decade = static_cast<int>(std::floor(low_)); decade <= high_;
         decade += decades_apart) {
      for (const double lead : leads) {
        const double value = lead * std::pow(10.0, decade);
        if (place(value) >= low_ && place(value) <= high_) found.push_back(value);
      }
    }
    return found;
  }

  bool logarithmic_;
  double from_;
  double to_;
  double low_ = 0;
  double high_ = 1;
};

void draw_dot(SvgCanvas& canvas, double x, double y, size_t series) {
  canvas.add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="7.5" fill="{}" stroke="white"/>)", x, y,
             colour_of(series));
  canvas.text(x, y + 3.2, std::to_string(series + 1),
              R"(text-anchor="middle" font-size="9" font-weight="bold" fill="white")");
}

// Marks each point, and puts its numbered dot at the nearest place where it hides nothing.
void draw_dots(SvgCanvas& canvas, const std::map<size_t, ChartPoint>& pixels) {
  constexpr int kDirections = 8;
  constexpr double kRoom = 14;
  std::vector<ChartPoint> taken;
  taken.reserve(2 * pixels.size());
  for (const auto& [series, pixel] : pixels) taken.push_back(pixel);
  for (const auto& [series, pixel] : pixels) {
    ChartPoint place = pixel;
    const auto is_near = [&](const ChartPoint& other) {
      return std::hypot(other.x - place.x, other.y - place.y) < kRoom;
    };
    for (int attempt = 0; std::ranges::any_of(taken, is_near); ++attempt) {
      const int ring = 1 + attempt / kDirections;
      const double angle = 2 * std::numbers::pi * (attempt + 3) / kDirections;
      place = {pixel.x + ring * (kRoom + 1) * std::cos(angle),
               pixel.y + ring * (kRoom + 1) * std::sin(angle)};
    }
    taken.push_back(place);
    canvas.add(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}"/>)", pixel.x, pixel.y, place.x,
               place.y, colour_of(series));
    canvas.add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", pixel.x, pixel.y,
               colour_of(series));
    draw_dot(canvas, place.x, place.y, series);
  }
}

void draw_line(SvgCanvas& canvas, const std::string& path, size_t series) {
  constexpr std::array kDashes{"none", "6 3", "2 2"};
  canvas.add(R"(<path d="{}" fill="none" stroke="{}" stroke-width="1.6" stroke-dasharray="{}"/>)",
             path, colour_of(series), kDashes[series / kColours.size() % kDashes.size()]);
}

void draw_chart(SvgCanvas& canvas, const Chart& chart, double left, double width) {
  constexpr double kBottom = kTop + kHeight;
  const Scale x(chart, &ChartPoint::x, chart.log_x, left, left + width);
  const Scale y(chart, &ChartPoint::y, true, kBottom, kTop);
  for (const double tick : x.ticks()) {
    canvas.add(R"(<path d="M{:.1f} {}V{}" stroke="#e4e4e4"/>)", x.pixel(tick), kTop, kBottom);
    canvas.text(x.pixel(tick), kBottom + 16, fmt::format("{:.7g}", tick), SvgCanvas::kCentred);
  }
  for (const double tick : y.ticks()) {
    canvas.add(R"(<path d="M{} {:.1f}h{}" stroke="#e4e4e4"/>)", left, y.pixel(tick), width);
    canvas.text(left - 6, y.pixel(tick) + 4, fmt::format("{:g}", tick), SvgCanvas::kRightAligned);
  }
  canvas.add(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="none" stroke="#888"/>)", left,
             kTop, width, kHeight);
  canvas.text(left, kTop - 9, chart.title, SvgCanvas::kHeading);
  canvas.text(left + width / 2, kBottom + 35, chart.x_label, SvgCanvas::kCentred);

  std::map<size_t, ChartPoint> dots;
  for (size_t series = 0; series < chart.series.size(); ++series) {
    const std::vector<ChartPoint>& points = chart.series[series];
    std::string path;
    bool joined = false;
    for (const ChartPoint& point : points) {
      if (is_shown(point) && points.size() == 1) {
        dots[series] = {x.pixel(point.x), y.pixel(point.y)};
      } else if (is_shown(point)) {
        path +=
            fmt::format("{}{:.1f} {:.1f}", joined ? 'L' : 'M', x.pixel(point.x), y.pixel(point.y));
      }
      joined = is_shown(point);
    }
    if (!path.empty()) draw_line(canvas, path, series);
  }
  draw_dots(canvas, dots);
}

}  // namespace

std::string draw_charts(const Caption& caption, const std::vector<std::string>& labels,
                        const std::vector<Chart>& charts) {
  SvgCanvas canvas;
  canvas.caption(caption.title, caption.note);
  const double pitch = kAllCharts / static_cast<double>(charts.size());
  for (size_t i = 0; i < charts.size(); ++i)
    draw_chart(canvas, charts[i], kGutter + static_cast<double>(i) * pitch, pitch - kGutter);

  constexpr double kLeft = kAllCharts + 20;
  double y = kTop + 8;
  size_t longest = 0;
  for (size_t series = 0; series < labels.size(); ++series, y += kLegendRow) {
    if (charts.front().series[series].size() == 1) {
      draw_dot(canvas, kLeft + 16, y, series);
    } else {
      draw_line(canvas, fmt::format("M{} {}h24", kLeft, y), series);
    }
    canvas.text(kLeft + 30, y + 4, labels[series]);
    longest = std::max(longest, labels[series].size());
  }
  return canvas.document(kLeft + 46 + 7 * static_cast<double>(longest),
                         std::max(kTop + kHeight + 50, y));
}

}  // namespace assay
