assay_library(drift
  SOURCES accounting.cpp axis.cpp capture.cpp capture_file.cpp drift.cpp figure_charts.cpp
          figure_heat_maps.cpp findings.cpp head_choice.cpp head_run.cpp json.cpp plots.cpp
          ranking.cpp study.cpp text.cpp
  PUBLIC assay::pace_reference assay::report)
assay_hot(head_run.cpp)

assay_test(drift
  SOURCES capture_test.cpp head_run_test.cpp measures_test.cpp scheme_test.cpp study_test.cpp
  LIBRARIES assay::drift)
