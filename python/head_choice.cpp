#include "assay/drift/head_choice.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "assay/python/arrays.h"
#include "assay/python/parts.h"

namespace assay::python {

void define_head_choice(nanobind::module_& module) {
  module.def("wide_heads", [](const std::filesystem::path& path, const std::string& model) {
    return pace::drift::wide_heads_for(path, settings_of(model));
  });
}

}  // namespace assay::python
