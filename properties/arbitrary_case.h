// For tests only: an operation's cases, and RapidCheck's view of them.
#pragma once

#include <functional>
#include <optional>

#include "assay/properties/engine/target.h"

namespace assay {

// Within a RapidCheck property: any case of any family, on ragged lengths of RapidCheck's choosing,
// inside the declared domain and below `most_bytes`.
Case arbitrary_case(const Declaration& declaration, double most_bytes);

// A family's case of this index, with some knobs changed, and perhaps its seed.
Case case_of(const Declaration& declaration, const std::string& family, const Settings& knobs = {},
             int64_t index = 0, std::optional<uint64_t> seed = std::nullopt);

// For a property that is meant to fail. It prints nothing, and draws the same cases every time.
bool finds_counterexample(const std::function<void()>& property);

// Has RapidCheck try the verdict and every property on the target. True if all held.
bool holds_on_arbitrary_cases(const Target& target);

}  // namespace assay
