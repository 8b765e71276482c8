assay_library(ncp_checks
  SOURCES agreement.cpp comparison.cpp leak_checks.cpp normalization_checks.cpp training_checks.cpp
  PUBLIC assay::engine assay::ncp_reference)

target_sources(assay_properties PRIVATE
  assignment_judge.cpp axes.cpp block_parts.cpp causal_property.cpp concept_path.cpp losses.cpp
  optimizers.cpp presets.cpp routes.cpp table.cpp workloads.cpp)

assay_test(ncp_checks
  SOURCES model_checks_test.cpp table_test.cpp
  LIBRARIES assay::ncp_checks assay::properties)
