set(heavy_sources delta/prefill_double.cpp delta/prefill_float.cpp delta/prefill_precise.cpp)
assay_library(reference
  SOURCES input_checks.cpp precision.cpp delta/prefill_problem.cpp delta/schedule.cpp
          ${heavy_sources}
  PUBLIC assay::core
  PRIVATE Eigen3::Eigen Boost::headers)
# GCC's analysis of Eigen's packet code raises false alarms.
target_compile_options(assay_reference PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
set_source_files_properties(delta/prefill_precise.cpp PROPERTIES COMPILE_OPTIONS -O1)

assay_test(reference
  SOURCES precision_test.cpp delta/prefill_test.cpp
  LIBRARIES assay::reference)
