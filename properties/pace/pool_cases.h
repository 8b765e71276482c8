// The space of the cases of pace.prefill and pace.decode, and the named regions of it.
#pragma once

#include "assay/properties/pace/formats.h"
#include "assay/reference/pace/pool_problem.h"

namespace assay::pace {

// A case of so many decode steps is carried on, to measure its drift.
inline constexpr int64_t kLongRunCalls = 40;

std::vector<Knob> pool_knobs(Phase phase);
std::vector<Settings> pool_variants();
std::vector<Family> pool_families(Phase phase);
std::vector<Workload> pool_workloads(Phase phase);

// The knobs of delta.prefill that give one call's tokens.
Settings stream_knobs(Phase phase, const Settings& knobs);
// Throws InputError for knobs that do not go together.
PoolFormat pool_format_of(Phase phase, const Settings& knobs);
int64_t pool_slots(Phase phase, const Settings& knobs);
Calls generate_pool_calls(Phase phase, const Recipe& recipe);

Call without_pool(Call call);
// Only the inputs that delta's operations have too.
Call stream_part(const Call& call);

}  // namespace assay::pace
