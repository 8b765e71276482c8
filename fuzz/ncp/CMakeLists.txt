assay_library(ncp_faults
  SOURCES block_kernels.cpp concept_kernels.cpp job.cpp loss_kernels.cpp optimizer_kernels.cpp
          routing_kernels.cpp suites.cpp
  PUBLIC assay::ncp_contracts)
# Their cases are tiny.
target_compile_options(assay_ncp_faults PRIVATE -O1)
target_link_libraries(assay_power PUBLIC assay::ncp_faults)
