assay_library(pace_reference
  SOURCES format.cpp layout.cpp pool.cpp quantizer.cpp state_store.cpp
  PUBLIC assay::reference
  PRIVATE Boost::headers)

add_subdirectory(analysis)
