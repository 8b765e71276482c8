// How far a kernel follows the words of a family, with no reference: the answers are looked up.
#pragma once

#include <optional>

#include "assay/properties/engine/shrink.h"

namespace assay {

struct HorizonSearch {
  Horizon horizon{};
  std::optional<FailingCase> failing{};  // If the kernel crashed, hung or trespassed on a word.
};

// Tries longer and longer words, until one goes wrong or has `most_tokens`.
HorizonSearch seek_horizon(const Examiner& examiner, const Recipe& recipe, int64_t most_tokens);

}  // namespace assay
