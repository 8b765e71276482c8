// Failures that the kernel's author has recorded, so that a project can use assay before it is
// clean.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "assay/properties/engine/tester.h"
#include "assay/report/report.h"

namespace assay {

class KnownFailures {
 public:
  // From the name of a family or a property to the reason. Throws InputError for any other name.
  KnownFailures(const Operation& operation, const std::map<std::string, std::string>& reasons);

  bool names(const std::string& name) const;
  // Counts a failing case, if it is one of these.
  bool excuse(const std::string& family, const Finding& finding);
  // Lists them in the report.
  void add_to(Report& report) const;
  // Also adds a failure for each that was looked for and not found. A property may break in a few
  // families only, so it has gone only if it held in `every_family`.
  void add_with_those_gone(Report& report, bool every_family) const;

 private:
  std::vector<KnownFailure> known_;
};

}  // namespace assay
