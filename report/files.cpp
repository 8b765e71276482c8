#include "assay/report/files.h"

#include "assay/core/files.h"
#include "assay/report/html.h"
#include "assay/report/json.h"
#include "assay/report/junit.h"
#include "assay/report/markdown.h"

namespace assay {

void ReportFiles::write(const std::vector<Report>& reports, bool strict) const {
  if (!json.empty()) write_text(json, reports_to_json(reports, strict));
  if (!junit.empty()) write_text(junit, reports_to_junit(reports, strict));
  if (!html.empty()) write_text(html, reports_to_html(reports, strict));
  if (!markdown.empty()) write_text(markdown, reports_to_markdown(reports, strict));
}

}  // namespace assay
