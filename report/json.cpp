#include "assay/report/json.h"

#include <nlohmann/json.hpp>

namespace assay {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FamilyResult, name, passed, failed, inconclusive, declined,
                                   worst_budgets, relative_error, applies, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PropertyResult, name, required, held, broken)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, family, check, tensor, summary, budgets, smallest_case,
                                   hints, file, command)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, op, target, device, precision, strictest_precision, seed,
                                   limit, seconds, kernel_seconds, families, properties, failures,
                                   notes)

std::string reports_to_json(const std::vector<Report>& reports, bool strict) {
  nlohmann::json json{{"format", "assay-report"},
                      {"version", 1},
                      {"status", name_of(overall_status(reports, strict))},
                      {"reports", reports}};
  for (size_t i = 0; i < reports.size(); ++i) {
    json["reports"][i]["status"] = name_of(reports[i].status(strict));
  }
  // A kernel's error text may be any bytes.
  return json.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace assay
