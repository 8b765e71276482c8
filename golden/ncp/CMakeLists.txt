assay_library(ncp_vectors SOURCES by_hand.cpp vectors.cpp PUBLIC assay::golden assay::ncp_reference)
# Tables, which take longer to optimise than to run.
target_compile_options(assay_ncp_vectors PRIVATE -O0)
target_link_libraries(assay_golden_maker PUBLIC assay::ncp_vectors)

assay_test(ncp_golden SOURCES vectors_test.cpp LIBRARIES assay::golden_stored assay::ncp_faults)
