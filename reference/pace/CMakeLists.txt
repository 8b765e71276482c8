assay_library(pace_reference
  SOURCES decode_precise.cpp format.cpp layout.cpp pool.cpp pool_format.cpp pool_problem.cpp
          quantizer.cpp schedule.cpp scheme.cpp state_problem.cpp state_store.cpp
  PUBLIC assay::reference_base
  PRIVATE Boost::headers)
assay_hot(layout.cpp quantizer.cpp schedule.cpp)

assay_test(pace_reference
  SOURCES layout_test.cpp quantizer_test.cpp schedule_test.cpp state_problem_test.cpp step_test.cpp
  LIBRARIES assay::pace_reference rapidcheck)
