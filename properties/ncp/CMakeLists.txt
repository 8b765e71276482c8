assay_library(ncp_checks
  SOURCES agreement.cpp comparison.cpp leak_checks.cpp normalization_checks.cpp training_checks.cpp
  PUBLIC assay::engine assay::ncp_reference)

assay_library(ncp_contracts
  SOURCES assignment_judge.cpp cases.cpp causal_property.cpp contracts.cpp cpu_kernels.cpp
          families.cpp fitting.cpp norm_conventions.cpp operation.cpp presets.cpp table.cpp
          workloads.cpp
  PUBLIC assay::engine assay::ncp_operations)
assay_hot(cases.cpp)
target_link_libraries(assay_properties PUBLIC assay::ncp_contracts)

assay_test(ncp_checks
  SOURCES contracts_test.cpp model_checks_test.cpp
  LIBRARIES assay::ncp_checks assay::ncp_contracts)
