#include "assay/report/files.h"

#include <set>

#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/report/html.h"
#include "assay/report/json.h"
#include "assay/report/junit.h"
#include "assay/report/markdown.h"

namespace assay {

void ReportFiles::require_usable() const {
  std::set<std::filesystem::path> taken;
  for (const std::string& path : {json, junit, html, markdown}) {
    if (path.empty()) continue;
    require_writable(path);
    if (!taken.insert(std::filesystem::absolute(path).lexically_normal()).second) {
      reject("{} is named for two forms of the report", path);
    }
  }
}

void ReportFiles::write(const std::vector<Report>& reports, bool strict) const {
  if (!json.empty()) write_text(json, reports_to_json(reports, strict));
  if (!junit.empty()) write_text(junit, reports_to_junit(reports, strict));
  if (!html.empty()) write_text(html, reports_to_html(reports, strict));
  if (!markdown.empty()) write_text(markdown, reports_to_markdown(reports, strict));
}

}  // namespace assay
