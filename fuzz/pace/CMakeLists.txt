assay_library(pace_faults
  SOURCES correct_kernels.cpp decode_faults.cpp planted.cpp pool_faults.cpp prefill_faults.cpp
          state_faults.cpp
  PUBLIC assay::properties)
target_link_libraries(assay_planted PRIVATE assay::pace_faults)

target_sources(assay_power PRIVATE suites.cpp)
target_link_libraries(assay_power PUBLIC assay::pace_faults)

assay_test(pace_faults SOURCES planted_test.cpp LIBRARIES assay::arbitrary assay::pace_faults)
