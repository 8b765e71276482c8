// The engine's rules for files, for what is written from Python.
#include "assay/core/files.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "assay/core/outputs.h"
#include "assay/core/safetensors.h"
#include "assay/python/parts.h"

namespace assay::python {

void define_files(nanobind::module_& module) {
  module.def("read_metadata", read_metadata);
  module.def("require_safe_outputs", [](const Paths& outputs, const Paths& inputs) {
    require_safe_outputs(outputs, inputs);
  });
  module.def("write_text", write_text);
}

}  // namespace assay::python
