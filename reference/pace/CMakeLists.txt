assay_library(pace_reference SOURCES quantizer.cpp PUBLIC assay::reference PRIVATE Boost::headers)
