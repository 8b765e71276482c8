// The knobs and families of an operation in the table, and the calls that they make.
#pragma once

#include "assay/properties/ncp/operation.h"

namespace assay::ncp {

// The axes whose extents are knobs. The others follow from these, or from `lengths`.
std::string free_axes(const Operation& operation);
// Sizes that follow from the knobs, and that a kernel's domain may restrict all the same.
std::string derived_axes(const Operation& operation);
std::vector<Knob> knobs_of(const Operation& operation);
std::vector<Family> families_of(const Operation& operation);
std::vector<Axis> axes_of(const Operation& operation);

// The extent of every axis. Throws InputError for knobs that make no case.
Problem sized(const Operation& operation, const Settings& knobs);
// Those of `axes`, under their knobs' names.
Settings sizes_of(const Problem& problem, const std::string& axes);
Settings with_traits(const Operation& operation, const Settings& knobs);
Call draw_call(const Operation& operation, const Recipe& recipe);

}  // namespace assay::ncp
