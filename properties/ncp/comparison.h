// The verdict on a whole model: its results against the reference's, on the same weights.
#pragma once

#include "assay/properties/ncp/model_checks.h"

namespace assay::ncp {

struct Comparison {
  std::string loss = "total";  // That the gradients are of.
  PrecisionClass precision = PrecisionClass::fp32;
  DType input_type = DType::fp32;  // What the class rounds to.
};

// Judges whichever outputs and gradients `actual` has, by the budgets of the honest models. A
// failure names the first tensor that is wrong, and an option or a slip that gives these results.
// Throws InputError for a name or a shape that the reference does not have.
CheckResult compare(const Model& model, const std::vector<Batch>& batches, const Evaluation& actual,
                    const Comparison& comparison = {});

}  // namespace assay::ncp
