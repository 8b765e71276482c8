#include "assay/report/report.h"

#include <algorithm>
#include <array>

namespace assay {

void Extent::include(const Extent& other) {
  types.insert(other.types.begin(), other.types.end());
  for (const auto& [name, size] : other.largest) largest[name] = std::max(largest[name], size);
  declines.offered += other.declines.offered;
  declines.declined += other.declines.declined;
  if (declines.lacks.empty()) declines.lacks = other.declines.lacks;
}

Status Report::status(bool strict) const {
  if (!failures.empty()) return Status::failed;
  const auto lacks_a_case = [](const FamilyResult& family) {
    return family.applies && family.passed + family.partly_conclusive + family.known == 0;
  };
  const bool has_gap = strict && std::ranges::any_of(families, lacks_a_case);
  const bool suffices = judged_cases() > 0 && !has_gap && complete && !extent.declines.are_most();
  return suffices ? Status::passed : Status::nothing_judged;
}

int64_t Report::judged_cases() const {
  int64_t count = 0;
  for (const FamilyResult& family : families) count += family.passed + family.failed;
  return count;
}

double Report::worst_budgets() const {
  double worst = 0;
  for (const FamilyResult& family : families) worst = std::max(worst, family.worst_budgets);
  return worst;
}

Status overall_status(const std::vector<Report>& reports, bool strict) {
  Status overall = reports.empty() ? Status::nothing_judged : Status::passed;
  for (const Report& report : reports) {
    const Status status = report.status(strict);
    if (status == Status::failed) return status;
    if (status != Status::passed) overall = status;
  }
  return overall;
}

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 4> kNames{"passed", "failed", "bad-input",
                                                   "nothing-judged"};
  return kNames.at(static_cast<size_t>(status));
}

}  // namespace assay
