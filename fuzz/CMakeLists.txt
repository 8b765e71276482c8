assay_library(faults
  SOURCES delta/emulated_backward.cpp delta/emulated_chunk.cpp delta/emulated_decode.cpp
          delta/emulated_head.cpp delta/emulated_prefill.cpp delta/planted_faults.cpp
          delta/prefill_faults.cpp
  PUBLIC assay::reference_base)
assay_hot(delta/emulated_backward.cpp delta/emulated_chunk.cpp delta/emulated_head.cpp)

# The faulty kernels as a plugin, for tests and for trying assay out.
assay_library(planted MODULE SOURCES planted_plugin.cpp PRIVATE assay::faults)

assay_library(power
  SOURCES delta/other_rules.cpp delta/suites.cpp false_alarms.cpp plain_caller.cpp power.cpp
          suite.cpp tolerances.cpp
  PUBLIC assay::faults assay::properties)
add_subdirectory(pace)

assay_test(fuzz SOURCES delta/planted_faults_test.cpp delta/diagnosis_test.cpp power_test.cpp
                        repeats_test.cpp
           LIBRARIES assay::arbitrary assay::power)
if(ASSAY_TESTS)
  # It is the longest, and would otherwise start last.
  set_tests_properties(fuzz PROPERTIES COST 1000)
endif()
add_subdirectory(ncp)
