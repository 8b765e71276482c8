// Makes the golden vectors. The program and the Python package carry the stored files instead.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/golden/vector.h"

namespace assay::golden {

// Those of every operation. Throws if the 50-digit reference disputes an answer derived by hand.
std::vector<Vector> make_vectors();

// How two makings of one vector differ. All must match to the bit but the budgets: those are the
// errors of fp32 models, which change with the processor's vector width and its fused multiply-add.
std::optional<std::string> difference(const Vector& stored, const Vector& made);

}  // namespace assay::golden
