assay_library(ncp_reference
  SOURCES accounting.cpp algebra.cpp config.cpp decoding.cpp documents.cpp drafting.cpp measures.cpp
          model.cpp network.cpp operations.cpp optimizers.cpp parameters.cpp tape_double.cpp
          tape_float.cpp tape_precise.cpp training.cpp weights.cpp
  PUBLIC assay::reference
  PRIVATE Eigen3::Eigen Boost::headers)
# The time goes into the fp64 and fp32 tapes. The rest takes longer to optimise than to run.
target_compile_options(assay_ncp_reference PRIVATE -O1)
set_source_files_properties(tape_double.cpp tape_float.cpp PROPERTIES COMPILE_OPTIONS -O2)

assay_test(ncp_reference
  SOURCES accounting_test.cpp decoding_test.cpp model_test.cpp operations_test.cpp training_test.cpp
  LIBRARIES assay::ncp_reference)
