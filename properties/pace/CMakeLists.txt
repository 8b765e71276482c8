# The contracts build on delta's, and the catalogue lists them, so they share its library.
target_sources(assay_properties PRIVATE
  cpu/format.cpp cpu/kernels.cpp cpu/packer.cpp cpu/pool_kernel.cpp cpu/rounder.cpp
  cpu/state_kernel.cpp formats.cpp pool_contracts.cpp pool_families.cpp
  pool_inputs.cpp pool_judge.cpp pool_properties.cpp state_cases.cpp state_contracts.cpp
  ties.cpp)

assay_test(pace SOURCES contracts_test.cpp own_layout_test.cpp LIBRARIES assay::arbitrary)
