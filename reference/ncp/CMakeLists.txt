assay_library(ncp_reference
  SOURCES accounting.cpp algebra.cpp config.cpp decoding.cpp documents.cpp drafting.cpp measures.cpp
          model.cpp network.cpp operations.cpp optimizers.cpp parameters.cpp tape_double.cpp
          tape_float.cpp tape_precise.cpp training.cpp weights.cpp
  PUBLIC assay::reference
  PRIVATE Eigen3::Eigen Boost::headers)
assay_hot(tape_double.cpp tape_float.cpp)

assay_test(ncp_reference
  SOURCES accounting_test.cpp decoding_test.cpp model_test.cpp operations_test.cpp training_test.cpp
  LIBRARIES assay::ncp_reference)
