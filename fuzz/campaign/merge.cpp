#include "assay/fuzz/campaign/merge.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "assay/core/error.h"
#include "assay/fuzz/campaign/findings.h"
#include "assay/reference/precision.h"
#include "assay/report/json.h"

namespace assay::fuzz {
namespace {

constexpr std::string_view kMissing = "missing shards: ";
constexpr std::string_view kInterrupted = "the run was interrupted";

template <class Named>
Named& find_or_add(std::vector<Named>& items, const Named& blank) {
  const auto found = std::ranges::find(items, blank.name, &Named::name);
  return found != items.end() ? *found : items.emplace_back(blank);
}

void add_families(Report& total, const Report& part) {
  for (const FamilyResult& family : part.families) {
    FamilyResult& sum = find_or_add(total.families, {.name = family.name, .applies = false});
    sum.passed += family.passed;
    sum.failed += family.failed;
    sum.inconclusive += family.inconclusive;
    sum.partly_conclusive += family.partly_conclusive;
    sum.declined += family.declined;
    sum.worst_budgets = std::max(sum.worst_budgets, family.worst_budgets);
    sum.relative_error = std::max(sum.relative_error, family.relative_error);
    sum.applies |= family.applies;
    if (sum.reason.empty()) sum.reason = family.reason;
  }
  for (const PropertyResult& property : part.properties) {
    PropertyResult& sum =
        find_or_add(total.properties, {.name = property.name, .required = property.required});
    sum.held += property.held;
    sum.broken += property.broken;
  }
}

void add_shards(CampaignPart& total, const CampaignPart& part) {
  if (part.shards.empty()) reject("it is the report of a check, not of a campaign");
  for (const int64_t shard : part.shards) {
    if (shard < 1 || shard > part.shard_count) reject("{}/{} is no shard", shard, part.shard_count);
    if (std::ranges::find(total.shards, shard) != total.shards.end()) {
      reject("shard {}/{} is given twice", shard, part.shard_count);
    }
    total.shards.push_back(shard);
  }
  total.replayed += part.replayed;
  total.drawn += part.drawn;
  total.climbed += part.climbed;
}

void add_report(Report& total, const Report& part) {
  add_shards(total.campaign, part.campaign);
  const auto require_same = [](const char* what, const auto& theirs, const auto& ours) {
    if (theirs != ours) reject("its {} is {}, and that of the others {}", what, theirs, ours);
  };
  require_same("number of shards", part.campaign.shard_count, total.campaign.shard_count);
  require_same("seed", part.seed, total.seed);
  require_same("precision class", part.precision, total.precision);
  add_families(total, part);
  total.extent.include(part.extent);
  for (const Failure& failure : part.failures) add_failure(total.failures, failure);
  for (const std::string& note : part.notes) {
    if (!note.starts_with(kMissing) && std::ranges::find(total.notes, note) == total.notes.end()) {
      total.notes.push_back(note);
    }
  }
  if (total.device.find(part.device) == std::string::npos) total.device += ", " + part.device;
  if (!part.strictest_precision.empty()) {
    total.strictest_precision = name_of(std::max(parse_precision_class(part.strictest_precision),
                                                 parse_precision_class(total.strictest_precision)));
  } else if (part.judged_cases() > 0) {
    total.strictest_precision = total.precision;
  }
  total.seconds += part.seconds;
  total.kernel_seconds += part.kernel_seconds;
  // A merged report that only lacked shards is made whole by them.
  const bool lacked_shards = std::ranges::any_of(
      part.notes, [](const std::string& note) { return note.starts_with(kMissing); });
  const bool was_interrupted = std::ranges::find(part.notes, kInterrupted) != part.notes.end();
  total.complete &= part.complete || (lacked_shards && !was_interrupted);
}

Report& total_for(std::vector<Report>& totals, const Report& part) {
  for (Report& total : totals) {
    if (total.op == part.op && total.target == part.target) return total;
  }
  return totals.emplace_back(
      Report{.op = part.op,
             .target = part.target,
             .device = part.device,
             .precision = part.precision,
             .strictest_precision = std::string(name_of(PrecisionClass::fp32)),
             .seed = part.seed,
             .limit = part.limit,
             .campaign = {.shard_count = part.campaign.shard_count}});
}

void finish(Report& total) {
  constexpr size_t kMostNamed = 20;
  CampaignPart& part = total.campaign;
  std::ranges::sort(part.shards);
  std::vector<int64_t> missing;
  for (int64_t shard = 1; shard <= part.shard_count && missing.size() < kMostNamed; ++shard) {
    if (!std::ranges::binary_search(part.shards, shard)) missing.push_back(shard);
  }
  if (!missing.empty()) {
    const bool has_more = std::ssize(missing) + std::ssize(part.shards) < part.shard_count;
    total.notes.push_back(
        fmt::format("{}{}{}", kMissing, fmt::join(missing, ", "), has_more ? " and more" : ""));
    total.complete = false;
  }
  if (total.status() != Status::passed) total.strictest_precision.clear();
}

}  // namespace

std::vector<Report> merge_reports(const std::vector<std::filesystem::path>& paths) {
  std::vector<Report> totals;
  for (const std::filesystem::path& path : paths) {
    for (const Report& part : read_reports(path)) {
      try {
        add_report(total_for(totals, part), part);
      } catch (const InputError& error) {
        reject("{}: {}", path.string(), error.what());
      }
    }
  }
  for (Report& total : totals) finish(total);
  return totals;
}

}  // namespace assay::fuzz
