#pragma once

#include <nanobind/nanobind.h>

#include "assay/properties/engine/target.h"

namespace assay::python {

// From an assay._target.PythonKernel.
Kernel to_kernel(nanobind::handle python_kernel);

// Throws what interrupted a kernel or the check, such as Ctrl-C, if anything did.
void throw_if_interrupted();

}  // namespace assay::python
