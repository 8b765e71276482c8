assay_library(engine
  SOURCES engine/budget.cpp engine/case_file.cpp engine/check.cpp engine/contract.cpp
          engine/declaration.cpp engine/domain.cpp engine/draw.cpp engine/examiner.cpp
          engine/failure.cpp engine/guarded_buffer.cpp engine/judge.cpp engine/layout.cpp
          engine/plan.cpp engine/property.cpp engine/rerun_properties.cpp engine/runner.cpp
          engine/shrink.cpp engine/tally.cpp engine/warm_up.cpp
  PUBLIC assay::reference assay::report)
