#include "assay/properties/engine/tally.h"

#include <algorithm>

#include "assay/core/interruption.h"

namespace assay {

bool is_cut_short(const Verdict& verdict) {
  return interrupted() && verdict.outcome == Outcome::declined;
}

Tally::Tally(const Target& target, uint64_t seed)
    : report_{.op = target.contract().name(),
              .target = target.name(),
              .device = target.device.model(),
              .precision = std::string(name_of(target.declaration.precision.level)),
              .seed = seed,
              .limit = kBudgetLimit} {
  const Declaration& declared = target.declaration;
  for (const Property& property : target.contract().outline().properties) {
    const bool required = !property.needs_promise || declared.promises.contains(property.name);
    report_.properties.push_back({.name = property.name, .required = required});
  }
  if (declared.precision.rounds_beta) note("the kernel may round beta to the input type");
  if (declared.precision.rounds_normalised) {
    note("the kernel may round the normalised q and k to the input type");
  }
  if (!declared.conventions.empty()) note("conventions: " + to_string(declared.conventions));
  if (declared.allocates_outputs) {
    note("the kernel allocates its own outputs, so they had no guard bands");
  }
}

FamilyResult& Tally::family(const std::string& name) {
  const auto found = std::ranges::find(report_.families, name, &FamilyResult::name);
  return found != report_.families.end()
             ? *found
             : report_.families.emplace_back(FamilyResult{.name = name});
}

void Tally::add(const std::string& family_name, const Verdict& verdict) {
  FamilyResult& result = family(family_name);
  switch (verdict.outcome) {
    case Outcome::passed:
      ++result.passed;
      break;
    case Outcome::failed:
      ++result.failed;
      break;
    case Outcome::inconclusive:
      ++result.inconclusive;
      return;
    case Outcome::declined:
      ++result.declined;
      result.reason = verdict.reason;
      return;
  }
  result.worst_budgets = std::max(result.worst_budgets, verdict.budgets);
  result.relative_error = std::max(result.relative_error, verdict.relative_error);
  strictest_ = std::max(strictest_, verdict.strictest.value_or(strictest_));
  for (PropertyResult& property : report_.properties) {
    const auto found = verdict.properties.find(property.name);
    if (found != verdict.properties.end()) ++(found->second ? property.held : property.broken);
  }
}

Report Tally::finish(double kernel_seconds) const {
  Report report = report_;
  report.complete = !interrupted();
  if (!report.complete) report.notes.emplace_back("the run was interrupted");
  if (report.status() == Status::passed) report.strictest_precision = name_of(strictest_);
  report.seconds = seconds();
  report.kernel_seconds = kernel_seconds;
  return report;
}

}  // namespace assay
