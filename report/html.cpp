#include "assay/report/html.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/report/escape.h"
#include "assay/report/html_heat_map.h"
#include "assay/report/html_style.h"
#include "assay/report/text.h"

namespace assay {
namespace {

std::string coloured(std::string_view word, Status status) {
  const char* colour = status == Status::failed ? "bad" : "other";
  return fmt::format(R"(<b class="{}">{}</b>)", status == Status::passed ? "good" : colour, word);
}

std::string table_of(std::string_view heading, const std::string& rows) {
  return fmt::format("<div class=\"wide\"><table class=\"list\">\n<tr>{}</tr>\n{}</table></div>\n",
                     heading, rows);
}

std::string list_of(const std::vector<std::string>& lines) {
  std::string html = "<ul>";
  for (const std::string& line : lines) html += "<li>" + markup_text(line) + "</li>";
  return html + "</ul>\n";
}

std::string failure_of(const Failure& failure, double limit) {
  std::string html = fmt::format("<div class=\"failure\"><h3>{}: {}</h3>\n",
                                 markup_text(failure.family), markup_text(failure.summary));
  html += list_of(details_of(failure));
  if (!failure.command.empty()) html += "<pre>" + markup_text(failure.command) + "</pre>\n";
  if (!failure.script.empty()) {
    html += "<pre>" + markup_text(shell_command({"python", failure.script})) + "</pre>\n";
  }
  return html + heat_maps_to_html(failure.heat_maps, "the case before it was shrunk", limit) +
         "</div>\n";
}

std::string family_row(const FamilyResult& family, double limit) {
  const std::string name = markup_text(family.name);
  std::string remark = markup_text(remark_on(family));
  if (!family.summary.empty()) {
    remark += fmt::format(R"(<div class="dim">{}</div>)", markup_text(family.summary));
  }
  const int64_t judged = family.passed + family.failed;
  if (judged == 0) {
    return fmt::format(
        "<tr class=\"dim\"><td>{}</td><td>{}</td><td colspan=\"5\"></td><td>{}</td></tr>\n", name,
        family.known > 0 ? coloured("known", Status::nothing_judged) : "–", remark);
  }
  return fmt::format(
      R"(<tr><td>{}</td><td>{}</td><td class="number">{}</td><td class="number">{}</td>)"
      R"(<td><span class="bar"><span class="{}" style="width:{:.0f}%"></span></span></td>)"
      R"(<td class="number">{:.1e}</td><td class="number">{}</td><td>{}</td></tr>)"
      "\n",
      name, family.failed > 0 ? coloured("FAIL", Status::failed) : coloured("ok", Status::passed),
      judged, format_budgets(family.worst_budgets), family.worst_budgets > limit ? "h5" : "h3",
      100 * std::min(1.0, family.worst_budgets / limit), family.relative_error,
      family.seconds > 0 ? fmt::format("{:.2f}", family.seconds) : "", remark);
}

std::string property_row(const PropertyResult& property) {
  if (property.held + property.broken == 0) return "";
  std::string verdict = coloured("ok", Status::passed);
  if (property.broken > 0) {
    verdict = property.required ? coloured("FAIL", Status::failed)
                                : coloured("no", Status::nothing_judged);
  }
  return fmt::format(
      R"(<tr><td>{}</td><td>{}</td><td class="number">{}</td><td class="number">{}</td>)"
      "<td>{}</td></tr>\n",
      markup_text(property.name), verdict, property.held, property.broken,
      property.required ? "" : "not promised");
}

std::string tables_of(const Report& report) {
  std::string families;
  for (const FamilyResult& family : report.families) families += family_row(family, report.limit);
  std::string html =
      "<h3>Families of inputs</h3>\n<p class=\"dim\">A budget is the error that rounding explains. "
      "Each figure is the family's worst.</p>\n" +
      table_of(
          "<th>family</th><th></th><th>cases</th><th>budgets</th>"
          "<th>of the limit</th><th>relative error</th><th>seconds</th><th></th>",
          families);
  std::string properties;
  for (const PropertyResult& property : report.properties) properties += property_row(property);
  if (properties.empty()) return html;
  return html + "<h3>Properties</h3>\n" +
         table_of("<th>property</th><th></th><th>held</th><th>broken</th><th></th>", properties);
}

std::string section_of(const Report& report, size_t index, bool strict) {
  const auto [word, sentence] = conclusion_of(report, strict);
  std::string html = fmt::format(
      "<section id=\"kernel-{}\"><h2>{} {}</h2>\n<p>{}</p>\n"
      "<p class=\"dim\">{} on {}, precision class {}, seed {}. The kernel took {:.1f} s of {:.1f} "
      "s.</p>\n",
      index, coloured(word, report.status(strict)), markup_text(report.target),
      markup_text(sentence), markup_text(report.op), markup_text(report.device),
      markup_text(report.precision), report.seed, report.kernel_seconds, report.seconds);
  html += "<p class=\"dim\">" + markup_text(extent_of(report)) + "</p>\n";
  for (const std::string& note : notes_of(report)) {
    html += "<p class=\"dim\">Note: " + markup_text(note) + "</p>\n";
  }
  for (const Failure& failure : report.failures) html += failure_of(failure, report.limit);
  if (const std::vector<std::string> others = other_failures(report); !others.empty()) {
    html +=
        "<div class=\"failure\"><h3>These families fail too</h3>\n" + list_of(others) + "</div>\n";
  }
  html += tables_of(report);
  if (!report.heat_maps.empty()) html += "<h3>Closest to the limit</h3>\n";
  return html + heat_maps_to_html(report.heat_maps, "the worst case that passed", report.limit) +
         "</section>\n";
}

std::string contents_of(const std::vector<Report>& reports, bool strict) {
  std::string rows;
  for (size_t index = 0; index < reports.size(); ++index) {
    const auto [word, sentence] = conclusion_of(reports[index], strict);
    rows += fmt::format("<tr><td><a href=\"#kernel-{}\">{}</a></td><td>{}</td><td>{}</td></tr>\n",
                        index, markup_text(reports[index].target),
                        coloured(word, reports[index].status(strict)), markup_text(sentence));
  }
  return table_of("<th>kernel</th><th>verdict</th><th></th>", rows);
}

}  // namespace

std::string reports_to_html(const std::vector<Report>& reports, bool strict) {
  std::string html = fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>assay: {}</title><style>{}</style></head>
<body><h1>assay report</h1>
)",
                                 name_of(overall_status(reports, strict)), kHtmlStyle);
  if (reports.size() > 1) html += contents_of(reports, strict);
  for (size_t index = 0; index < reports.size(); ++index) {
    html += section_of(reports[index], index, strict);
  }
  return html + "</body></html>\n";
}

}  // namespace assay
