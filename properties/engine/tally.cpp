#include "assay/properties/engine/tally.h"

#include <algorithm>
#include <utility>

#include "assay/core/interruption.h"

namespace assay {
namespace {

Extent extent_of(const Settings& traits) {
  Extent extent;
  if (traits.has("dtype")) extent.types.insert(traits.text("dtype"));
  for (const auto& [name, value] : traits) {
    if (const auto* size = std::get_if<int64_t>(&value)) extent.largest[name] = *size;
  }
  return extent;
}

}  // namespace

bool is_cut_short(const Verdict& verdict) {
  return interrupted() && verdict.outcome == Outcome::declined;
}

Tally::Tally(const Target& target, uint64_t seed)
    : report_{.op = target.operation().name,
              .target = target.name(),
              .device = target.device.model(),
              .precision = std::string(name_of(target.declaration.precision.level)),
              .seed = seed,
              .limit = kBudgetLimit} {
  const Declaration& declared = target.declaration;
  if (!target.operation().example.empty()) refusals_.emplace();
  for (const Property& property : target.operation().properties) {
    const bool required = !property.needs_promise || declared.promises.contains(property.name);
    report_.properties.push_back({.name = property.name, .required = required});
  }
  if (declared.class_follows_type && target.operation().dtypes.size() > 1)
    note("no class is declared, so fp32 inputs are judged in class fp32");
  for (const std::string& text : target.operation().notes) note(text);
  for (const std::string& name : declared.precision.rounds)
    note("the kernel may round " + target.operation().roundings.at(name) + " to the input type");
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
  if (!verdict.applies) {
    result.applies = result.passed + result.failed + result.inconclusive + result.declined > 0;
    if (!result.applies) result.reason = verdict.reason;
    return;
  }
  if (!std::exchange(result.applies, true)) result.reason.clear();
  const bool is_declined = verdict.outcome == Outcome::declined;
  if (verdict.offered && !refusals_) declines_.add(verdict.options, is_declined);
  if (verdict.offered && refusals_ && is_declined) refusals_->add(verdict.reason);
  switch (verdict.outcome) {
    case Outcome::passed:
      ++result.passed;
      break;
    case Outcome::failed:
      ++result.failed;
      // Only a few failures are shrunk and written up, and the rest may be other faults.
      result.reason = verdict.finding.summary.substr(0, verdict.finding.summary.find('\n'));
      break;
    case Outcome::inconclusive:
      ++result.inconclusive;
      result.partly_conclusive += verdict.partly_conclusive ? 1 : 0;
      break;
    case Outcome::declined:
      ++result.declined;
      if (result.failed == 0) result.reason = verdict.reason;
      return;
  }
  if (verdict.outcome != Outcome::inconclusive) report_.extent.include(extent_of(verdict.traits));
  result.worst_budgets = std::max(result.worst_budgets, verdict.budgets);
  result.relative_error = std::max(result.relative_error, verdict.relative_error);
  strictest_ = std::max(strictest_, verdict.strictest.value_or(strictest_));
  for (PropertyResult& property : report_.properties) {
    const auto found = verdict.properties.find(property.name);
    if (found != verdict.properties.end()) ++(found->second ? property.held : property.broken);
  }
}

void Tally::lose_device() {
  report_.complete = false;
  report_.notes.emplace_back(
      "the kernel left the device unusable in this process, so the check stopped there: the "
      "command `assay check` runs a kernel in a process of its own, and goes on");
}

void Tally::run_out_of_time() {
  report_.complete = false;
  note("the time ran out before the run had been through its families");
}

Report Tally::finish(double kernel_seconds) const {
  Report report = report_;
  report.extent.declines = declines_.total();
  for (const std::string& text : refusals_.value_or(Refusals{}).notes())
    report.notes.push_back(text);
  if (interrupted()) {
    report.complete = false;
    report.notes.emplace_back("the run was interrupted");
  }
  if (report.status() == Status::passed) report.strictest_precision = name_of(strictest_);
  report.seconds = seconds();
  report.kernel_seconds = kernel_seconds;
  return report;
}

}  // namespace assay
