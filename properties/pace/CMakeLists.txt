# The operations build on delta's, and the catalogue lists them, so they share its library.
target_sources(assay_properties PRIVATE
  formats.cpp pool_operations.cpp pool_families.cpp
  pool_inputs.cpp pool_judge.cpp pool_properties.cpp state_cases.cpp state_operations.cpp
  ties.cpp)

assay_test(pace SOURCES operations_test.cpp own_layout_test.cpp LIBRARIES assay::arbitrary)
