#include "assay/report/html_heat_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "assay/report/escape.h"
#include "assay/report/text.h"

namespace assay {
namespace {

// Where each colour starts, as a multiple of the limit.
constexpr std::array<double, 7> kSteps{0, 0.125, 0.25, 0.5, 1, 4, 32};

std::string cell_of(const HeatMap::Cell& cell, double limit) {
  const std::string where = markup_text(cell.where);
  if (!cell.budgets)
    return fmt::format(R"(<td class="unjudged" title="{}: not judged"></td>)", where);
  const double budgets = *cell.budgets;
  const auto passed = std::count_if(kSteps.begin() + 1, kSteps.end(),
                                    [&](double step) { return budgets > step * limit; });
  return fmt::format(R"(<td class="h{}" title="{}: {} budgets"></td>)", passed, where,
                     format_budgets(budgets));
}

std::string axis_of(const HeatMap& map, size_t cells) {
  // More would overlap on a phone.
  constexpr size_t kMostTicks = 5;
  const size_t step = std::bit_ceil((cells + kMostTicks - 1) / kMostTicks);
  std::string html = "<tr><th></th>";
  for (size_t cell = 0; cell < cells; cell += step) {
    // A last tick with no room for its number goes without.
    const size_t span = std::min(step, cells - cell);
    html += fmt::format(R"(<th class="tick" colspan="{}">{}</th>)", span,
                        2 * span > step ? std::to_string(cell * map.rows_per_cell) : "");
  }
  return html + fmt::format(R"(</tr><tr><th></th><th class="axis" colspan="{}">{} →</th></tr>)",
                            cells, markup_text(map.along));
}

std::string figure_of(const HeatMap& map, double limit) {
  size_t cells = 1;
  std::string lines;
  for (const HeatMap::Line& line : map.lines) {
    cells = std::max(cells, line.cells.size());
    lines += fmt::format("<tr><th>{}</th>", markup_text(line.label));
    for (const HeatMap::Cell& cell : line.cells) lines += cell_of(cell, limit);
    lines += "</tr>\n";
  }
  std::string caption = fmt::format("<b>{}</b>", markup_text(map.tensor));
  if (map.rows_per_cell > 1)
    caption += fmt::format(". A cell is the worst of {}", map.rows_per_cell);
  if (map.lines_left_out > 0) {
    caption += fmt::format(". Left out: {} with less error", counted(map.lines_left_out, "line"));
  }
  if (!map.across.empty()) {
    lines.insert(0, fmt::format(R"(<tr><th class="axis" colspan="{}">↓ {}</th></tr>)", cells + 1,
                                markup_text(map.across)));
  }
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption><table class="heat" style="max-width:{1}rem">)"
      R"(<colgroup><col><col span="{2}"></colgroup>)"
      "\n{3}{4}</table></figure>\n",
      caption, 12 + cells * 3 / 4, cells, lines, axis_of(map, cells));
}

std::string scale_of(double limit) {
  std::string html = fmt::format(
      R"(<p class="dim">The error, in multiples of what rounding explains. Above {:g} it fails.</p>)"
      R"(<div class="scale">)",
      limit);
  for (size_t step = 0; step < kSteps.size(); ++step) {
    html +=
        fmt::format(R"(<div><span class="h{}"></span>{:g}</div>)", step, kSteps.at(step) * limit);
  }
  return html + R"(<div><span class="unjudged"></span>not judged</div></div>)" + "\n";
}

}  // namespace

std::string heat_maps_to_html(const std::vector<HeatMap>& maps, std::string_view subject,
                              double limit) {
  if (maps.empty()) return "";
  std::string html = fmt::format("<p>Where the error lies, in {}: {}</p>\n", subject,
                                 markup_text(maps.front().test_case));
  for (const HeatMap& map : maps) html += figure_of(map, limit);
  return html + scale_of(limit);
}

}  // namespace assay
