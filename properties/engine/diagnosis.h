#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/shrink.h"

namespace assay {

// Hints at the cause of a failure, from rerunning the kernel on cases like the failing one: another
// convention or a common slip that explains it, and the options and families that it needs. What
// follows the probes of conventions stops after `seconds`.
std::vector<std::string> diagnose(const Tester& tester, const RecipeSource& source,
                                  const FailingCase& failing, double seconds);

// Names a looser class in which the kernel passes this case, if there is one.
std::optional<std::string> looser_class_hint(const Tester& tester, const FailingCase& failing);

}  // namespace assay
