// Holds references and kernels to golden vectors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/golden/vector.h"
#include "assay/properties/engine/runner.h"
#include "assay/report/report.h"

namespace assay::golden {

// Where a reference's results, in fp64 or better, leave the expected or the hand-derived answer.
std::optional<std::string> fault_in_reference(const Vector& vector, const Results& results);

// Each vector of the target's operation is a family in the report.
Report verify(const Target& target, Runner& runner, const std::vector<Vector>& vectors);

}  // namespace assay::golden
