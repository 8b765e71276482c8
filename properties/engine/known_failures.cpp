#include "assay/properties/engine/known_failures.h"

#include "assay/core/error.h"
#include "assay/properties/engine/named.h"

namespace assay {

KnownFailures::KnownFailures(const Operation& operation,
                             const std::map<std::string, std::string>& reasons) {
  for (const auto& [name, reason] : reasons) {
    if (operation.family(name) == nullptr && find_named(operation.properties, name) == nullptr) {
      reject("known failure '{}': {} has no such family or property. `assay list OP` shows them",
             name, operation.name);
    }
    if (reason.empty()) reject("known failure '{}' needs a reason", name);
    known_.push_back({.name = name, .reason = reason});
  }
}

bool KnownFailures::names(const std::string& name) const {
  return find_named(known_, name) != nullptr;
}

bool KnownFailures::excuse(const std::string& family, const Finding& finding) {
  bool excused = false;
  for (KnownFailure& known : known_) {
    if (known.name != family && known.name != finding.check) continue;
    if (known.cases++ == 0) known.summary = finding.summary;
    excused = true;
  }
  return excused;
}

void KnownFailures::add_to(Report& report) const { report.known = known_; }

void KnownFailures::add_with_those_gone(Report& report, bool every_family) const {
  add_to(report);
  for (const KnownFailure& known : known_) {
    const FamilyResult* family = find_named(report.families, known.name);
    const PropertyResult* property = find_named(report.properties, known.name);
    const bool has_held = every_family && property != nullptr && property->held > 0;
    const bool was_looked_for = has_held || (family != nullptr && family->passed > 0);
    if (known.cases > 0 || !was_looked_for) continue;
    report.failures.push_back({.family = known.name,
                               .check = "known",
                               .summary = "this known failure has gone: take it off the list",
                               .hints = {"it was recorded as: " + known.reason}});
    report.strictest_precision.clear();
  }
}

}  // namespace assay
