// Each kind's ordinary values.
#pragma once

#include <functional>
#include <vector>

#include "assay/core/random.h"
#include "assay/properties/engine/operation.h"

namespace assay {

// Tensors of Kind::given are left at zero.
Call draw_call(const Operation& operation, const Recipe& recipe);

// Lets `change` rewrite each row along the last axis, in parallel. A row's generator depends on its
// coordinates alone, so that a smaller case keeps the values of a larger one.
void change_rows(
    Tensor& tensor, Random random,
    const std::function<void(std::vector<double>& row, Random, int64_t index)>& change);

}  // namespace assay
