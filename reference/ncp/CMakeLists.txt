# What a check needs.
assay_library(ncp_operations SOURCES documents.cpp operations.cpp optimizers.cpp PUBLIC assay::autodiff)
# With the whole model, and 50 digits.
assay_library(ncp_reference
  SOURCES accounting.cpp config.cpp decoding.cpp drafting.cpp measures.cpp model.cpp network.cpp
          parameters.cpp training.cpp weights.cpp
  PUBLIC assay::ncp_operations assay::autodiff_precise assay::reference
  PRIVATE Eigen3::Eigen Boost::headers)

assay_test(ncp_reference
  SOURCES accounting_test.cpp decoding_test.cpp model_test.cpp operations_test.cpp training_test.cpp
  LIBRARIES assay::ncp_reference)
