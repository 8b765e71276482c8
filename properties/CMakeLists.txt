assay_library(engine
  SOURCES engine/axis.cpp engine/budget.cpp engine/case_file.cpp engine/check.cpp engine/contract.cpp
          engine/declaration.cpp engine/declines.cpp engine/diagnosis.cpp engine/dialect.cpp engine/domain.cpp
          engine/draw.cpp engine/examiner.cpp engine/execution.cpp engine/failure.cpp
          engine/given_outputs.cpp engine/guarded_buffer.cpp engine/heat_map.cpp engine/horizon.cpp
          engine/input_file.cpp engine/judge.cpp engine/known_failures.cpp engine/layout.cpp
          engine/plan.cpp engine/probing.cpp engine/property.cpp engine/rerun_properties.cpp engine/runner.cpp
          engine/shrink.cpp engine/tally.cpp engine/user_contract.cpp engine/user_operation.cpp
          engine/warm_up.cpp
  PUBLIC assay::reference_base assay::report)

assay_library(properties
  SOURCES catalogue.cpp delta/axes.cpp delta/backward_cases.cpp delta/backward_contract.cpp
          delta/batch_properties.cpp delta/cpu/backward.cpp delta/cpu/decode.cpp
          delta/cpu/prefill.cpp delta/cpu/stream.cpp delta/decode_calls.cpp
          delta/decode_contract.cpp delta/decode_families.cpp delta/decode_inputs.cpp
          delta/prefill_contract.cpp delta/prefill_dialect.cpp delta/prefill_families.cpp
          delta/prefill_inputs.cpp delta/prefill_presets.cpp delta/prefill_properties.cpp
          delta/prefill_rivals.cpp delta/prefill_shrinking.cpp delta/prefill_sizes.cpp
          delta/prefill_workloads.cpp delta/programs.cpp delta/slices.cpp delta/stream.cpp
          delta/swaps.cpp delta/words.cpp
  PUBLIC assay::engine assay::pace_reference)

assay_hot(engine/budget.cpp engine/guarded_buffer.cpp delta/cpu/backward.cpp delta/cpu/prefill.cpp
          delta/cpu/stream.cpp delta/stream.cpp pace/cpu/pool_kernel.cpp pace/cpu/rounder.cpp)

assay_library(checker SOURCES checker.cpp PUBLIC assay::properties)

if(ASSAY_TESTS)
  assay_library(arbitrary SOURCES arbitrary_case.cpp delta/facts.cpp delta/handover.cpp
                PUBLIC assay::properties assay::reference rapidcheck)
  target_compile_options(assay_arbitrary PRIVATE -O0)
endif()
assay_test(engine
  SOURCES engine/budget_test.cpp engine/case_file_test.cpp engine/check_test.cpp
          engine/declaration_test.cpp engine/guarded_buffer_test.cpp
          engine/known_failures_test.cpp engine/toy_contracts.cpp
  LIBRARIES assay::properties)
assay_test(assertion SOURCES assertion_test.cpp LIBRARIES assay::checker)
assay_test(delta
  SOURCES delta/backward_contract_test.cpp delta/decode_contract_test.cpp
          delta/prefill_contract_test.cpp delta/theory_test.cpp
  LIBRARIES assay::arbitrary)
assay_test(dialect SOURCES delta/prefill_dialect_test.cpp LIBRARIES assay::properties)

add_subdirectory(pace)
add_subdirectory(ncp)
