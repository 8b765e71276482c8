assay_library(ncp_faults
  SOURCES block_kernels.cpp concept_kernels.cpp job.cpp layer_kernels.cpp loss_kernels.cpp optimizer_kernels.cpp
          routing_kernels.cpp suites.cpp
  PUBLIC assay::properties)
target_link_libraries(assay_power PUBLIC assay::ncp_faults)
