#include "assay/report/json.h"

#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>

#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/core/settings.h"

namespace assay {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FamilyResult, name, passed, failed, inconclusive, declined,
                                   worst_budgets, relative_error, applies, reason, longest_word,
                                   first_wrong_length, known, seconds, partly_conclusive, summary)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PropertyResult, name, required, held, broken)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, family, check, tensor, summary, budgets, smallest_case,
                                   hints, file, command, cases, relative_error, rounding_error,
                                   family_summary, script)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KnownFailure, name, reason, cases, summary)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CampaignPart, shard_count, shards, replayed, drawn, climbed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Declines, offered, declined, lacks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Extent, types, largest, declines)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, op, target, device, precision, strictest_precision, seed,
                                   limit, seconds, kernel_seconds, families, properties, failures,
                                   notes, complete, campaign, known, extent)

namespace {

// The JSON library would cast any number to an integer field, however large it is. The limit also
// leaves room to add the counts of a million shards.
void require_whole_counts(const nlohmann::json& json, const std::string& name = "") {
  static const std::set<std::string> measures{"worst_budgets", "relative_error", "budgets",
                                              "limit",         "seconds",        "kernel_seconds",
                                              "rounding_error"};
  constexpr uint64_t kLargestCount = uint64_t{1} << 40;
  if (json.is_structured()) {
    for (const auto& [key, item] : json.items()) {
      require_whole_counts(item, json.is_object() ? key : name);
    }
  } else if (json.is_number() && !measures.contains(name) &&
             (!json.is_number_unsigned() || (name != "seed" && json > kLargestCount))) {
    throw std::range_error(fmt::format("{} is {}, which is no count", name, json.dump()));
  }
}

// Version 1 has gained fields since the first release, whose reports lack them.
nlohmann::json with_added_fields(nlohmann::json reports) {
  for (nlohmann::json& report : reports) {
    report.emplace("extent", Extent{});
    for (nlohmann::json& family : report.at("families")) {
      family.emplace("partly_conclusive", 0);
      family.emplace("summary", "");
    }
    for (nlohmann::json& failure : report.at("failures")) {
      for (const char* name : {"relative_error", "rounding_error"}) failure.emplace(name, 0.0);
      for (const char* name : {"family_summary", "script"}) failure.emplace(name, "");
    }
  }
  return reports;
}

}  // namespace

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

std::vector<Report> read_reports(const std::filesystem::path& path) {
  const nlohmann::json json = parse_json_object(read_text(path), path.string());
  try {
    if (json.value("format", "") != "assay-report") reject("{} is no assay report", path.string());
    if (json.at("version") != 1) {
      reject("{} has format version {}, and this assay reads version 1", path.string(),
             json.at("version").dump());
    }
    require_whole_counts(json.at("reports"));
    return with_added_fields(json.at("reports")).get<std::vector<Report>>();
  } catch (const std::range_error& error) {
    reject("{}: the report is malformed: {}", path.string(), error.what());
  } catch (const nlohmann::json::exception& error) {
    reject("{}: the report is malformed: {}", path.string(), error.what());
  }
}

}  // namespace assay
