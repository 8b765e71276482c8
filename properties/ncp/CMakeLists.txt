assay_library(ncp_checks
  SOURCES agreement.cpp comparison.cpp leak_checks.cpp normalization_checks.cpp training_checks.cpp
  PUBLIC assay::engine assay::ncp_reference)
# Their time goes into the model under test.
target_compile_options(assay_ncp_checks PRIVATE -O1)

assay_test(ncp_checks SOURCES model_checks_test.cpp LIBRARIES assay::ncp_checks)
