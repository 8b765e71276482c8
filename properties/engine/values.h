// Each kind's ordinary values.
#pragma once

#include <functional>
#include <vector>

#include "assay/core/random.h"
#include "assay/properties/engine/operation.h"

namespace assay {

using RowChange = std::function<void(std::vector<double>& row, Random, int64_t index)>;

// Tensors of Kind::given are left at zero. What `change_of` gives, if anything, changes each row of
// an input before it is rounded to its type.
Call draw_call(const Operation& operation, const Recipe& recipe,
               const std::function<RowChange(const TensorSpec&, DType)>& change_of);

// Lets `change` rewrite each row along the last axis, in parallel. A row's generator depends on its
// coordinates alone, so that a smaller case keeps the values of a larger one.
void change_rows(Tensor& tensor, Random random, const RowChange& change);

}  // namespace assay
