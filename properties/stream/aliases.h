#pragma once

#include "assay/properties/engine/operation.h"

namespace assay::delta {

Aliases prefill_aliases();
// Only fp64 and large integers lose anything.
void to_stream_types(Call& call);
void check_stream_knobs(const Settings& knobs);

}  // namespace assay::delta
