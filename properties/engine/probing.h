// Finds a kernel's conventions by trying them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/draw.h"
#include "assay/properties/engine/tester.h"

namespace assay {

struct Probing {
  Settings conventions{};                // Those to declare, beyond the target's own.
  std::vector<std::string> unsettled{};  // The conventions of probes that no choice passed.
  std::string failure{};                 // How the kernel failed there, as declared.
};

// Runs the operation's probes. A convention in `fixed` is not varied.
Probing probe_conventions(const Tester& tester, const RecipeSource& source,
                          const Settings& fixed = {});

// The verdict if the kernel had declared these conventions too.
Verdict test_with(const Tester& tester, const Settings& conventions, const Case& test_case);

// {"--convention", "state=vk", …}
std::vector<std::string> convention_flags(const Settings& conventions);

}  // namespace assay
