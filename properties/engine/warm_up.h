// For kernels that compile or tune themselves on their first call with a new type or size.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "assay/properties/engine/examiner.h"
#include "assay/properties/engine/plan.h"

namespace assay {

inline constexpr int64_t kDefaultVariants = 4;

// Times first and second calls on two variants. One slow first call could be mere start-up.
bool compiles_slowly(const Examiner& examiner);

// One recipe for each thing that the plan makes the kernel compile, grouped by variant.
std::vector<std::vector<Recipe>> warm_up_groups(const Contract& contract, const Plan& plan);

// Runs the kernel and judges nothing.
void warm_up(const Examiner& examiner, const std::vector<Recipe>& recipes);

// Runs `command --warm-up N` for every N below `groups`, side by side, and waits. The processes
// fill the kernel's cache on disk. One that fails, or outlasts `seconds`, only leaves more to
// compile later.
// `meanwhile` is called during the wait, and may throw to end it.
void warm_up_side_by_side(const std::vector<std::string>& command, size_t groups, double seconds,
                          const std::function<void()>& meanwhile);

}  // namespace assay
