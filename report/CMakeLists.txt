assay_library(report
  SOURCES escape.cpp files.cpp html.cpp html_heat_map.cpp json.cpp junit.cpp markdown.cpp
          report.cpp terminal.cpp text.cpp words.cpp
  PUBLIC assay::core)

assay_test(report SOURCES report_test.cpp LIBRARIES assay::report)
