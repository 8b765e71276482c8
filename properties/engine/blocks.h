// The parts of a result that are judged alone, from the roles of its axes.
#pragma once

#include "assay/properties/engine/operation.h"

namespace assay {

// The axes of a tensor of this rank. One that the description does not know is null.
std::vector<const Axis*> axes_of(const Operation& operation, const std::string& tensor,
                                 size_t rank);

// There is one for each index of the independent axes, and for each of these sequences if the
// operation judges them apart. The sequences vary slowest. Columns lie along the last axis, and
// rows along the first axes that are not independent.
std::vector<Block> blocks_of(const Operation& operation, const std::string& tensor,
                             const Shape& shape, const Integers& lengths);

}  // namespace assay
