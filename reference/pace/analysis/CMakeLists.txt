assay_library(pace_analysis
  SOURCES accounting.cpp axis.cpp capture.cpp capture_file.cpp drift.cpp findings.cpp
          head_choice.cpp head_run.cpp pool_format.cpp ranking.cpp scheme.cpp study.cpp
  PUBLIC assay::pace_reference)
assay_hot(head_run.cpp)

assay_test(pace_analysis
  SOURCES capture_test.cpp head_run_test.cpp measures_test.cpp scheme_test.cpp study_test.cpp
          ../quantizer_test.cpp
  LIBRARIES assay::pace_analysis rapidcheck)
