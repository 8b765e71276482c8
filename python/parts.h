// Each of these adds its functions to assay._native.
#pragma once

#include <nanobind/nanobind.h>

namespace assay::python {

void define_archive_reader();
void define_arrays(nanobind::module_& module);
void define_operation(nanobind::module_& module);
void define_files(nanobind::module_& module);
void define_head_choice(nanobind::module_& module);
void define_launch(nanobind::module_& module);
void define_ncp_checks(nanobind::module_& module);
void define_ncp_model(nanobind::module_& module);
void define_ncp_table(nanobind::module_& module);
void define_packed_format(nanobind::module_& module);
void define_reference_operation(nanobind::module_& module);
void define_scheme(nanobind::module_& module);
void define_theory(nanobind::module_& module);

}  // namespace assay::python
