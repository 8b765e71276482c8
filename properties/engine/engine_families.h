// The families of sizes and layouts, which follow from an operation's axes and tensors.
#pragma once

#include "assay/properties/engine/operation.h"

namespace assay {

// Whether the engine chooses this axis's lengths, under a knob of its name.
bool is_open(const Operation& operation, const Axis& axis);
// Sets the number of rows, under whichever knob has it. Empty where the engine does not choose it.
Settings with_rows(const Operation& operation, int64_t rows);

// The operation's knobs must be there already.
Family ordinary_family(const Operation& operation);
// `sizes` are those of the small case.
Family many_rows_family(const Settings& sizes);
std::vector<Family> size_families(const Operation& operation);
std::vector<Family> layout_families(const Operation& operation);
std::vector<Family> stretch_families(const Operation& operation);

}  // namespace assay
