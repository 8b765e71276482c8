// Tensors across the border with Python, by DLPack.
#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "assay/core/plugin.h"
#include "assay/core/settings.h"
#include "assay/core/tensor.h"

namespace assay::python {

// A copy of any array in host memory. Throws InputError, naming it.
Tensor to_tensor(const std::string& name, nanobind::handle array);
// Shares the elements. Floating-point types become fp64.
nanobind::object to_numpy(const Tensor& tensor);
// An object that from_dlpack takes. It owns nothing, so it must not outlive the call.
nanobind::object to_view(const assay_tensor& tensor, bool on_gpu, int gpu_index);

TensorMap to_tensors(const nanobind::dict& arrays);
nanobind::dict to_numpy(const TensorMap& tensors);
// These share the elements too, in their own types, as objects that from_dlpack takes.
nanobind::dict to_views(const TensorMap& tensors);
// Options cross as JSON.
Settings settings_of(const std::string& json);

}  // namespace assay::python
