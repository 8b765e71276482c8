assay_library(report SOURCES json.cpp report.cpp terminal.cpp text.cpp PUBLIC assay::core)

assay_test(report SOURCES report_test.cpp LIBRARIES assay::report)
