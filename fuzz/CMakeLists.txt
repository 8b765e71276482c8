assay_library(faults SOURCES delta/emulated_chunk.cpp delta/emulated_prefill.cpp delta/planted_faults.cpp
              PUBLIC assay::core)

# The faulty kernels as a plugin, for tests and for trying assay out.
assay_library(planted MODULE SOURCES planted_plugin.cpp PRIVATE assay::faults)

assay_test(fuzz SOURCES delta/planted_faults_test.cpp LIBRARIES assay::faults assay::properties)
