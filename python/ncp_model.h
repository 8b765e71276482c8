// How NCP's models and batches cross from Python.
#pragma once

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "assay/python/arrays.h"
#include "assay/reference/ncp/model.h"

namespace assay::python {

// From the configuration as JSON, and the weights.
ncp::Model to_ncp_model(nanobind::handle model);
// Each is its tokens, cu_seqlens and labels.
std::vector<ncp::Batch> to_ncp_batches(const nanobind::list& batches);

}  // namespace assay::python
