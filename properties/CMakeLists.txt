assay_library(engine
  SOURCES engine/aliases.cpp engine/axis.cpp engine/blocks.cpp engine/budget.cpp engine/case_file.cpp
          engine/check.cpp engine/completion.cpp engine/declaration.cpp engine/declines.cpp
          engine/diagnosis.cpp engine/domain.cpp engine/draw.cpp engine/engine_families.cpp
          engine/execution.cpp engine/failure.cpp engine/given_outputs.cpp engine/guarded_buffer.cpp
          engine/hard_values.cpp engine/heat_map.cpp engine/input_file.cpp engine/judge.cpp
          engine/known_failures.cpp engine/layout.cpp engine/length_sweep.cpp engine/operation.cpp
          engine/operation_json.cpp engine/plan.cpp engine/probing.cpp engine/problem.cpp
          engine/property.cpp engine/rerun_properties.cpp engine/runner.cpp engine/script.cpp
          engine/shrink.cpp engine/slips.cpp engine/smaller.cpp engine/tally.cpp engine/tensor_spec.cpp
          engine/tester.cpp engine/values.cpp engine/variants.cpp engine/warm_up.cpp
          engine/candidates.cpp engine/refusals.cpp engine/repeater.cpp
  PUBLIC assay::reference_base assay::report)

assay_library(properties
  SOURCES catalogue.cpp norm_conventions.cpp on_tape.cpp
          stream/axes.cpp delta/backward.cpp delta/backward_cases.cpp delta/batch_properties.cpp
          delta/causal_conv.cpp delta/decode.cpp delta/decode_calls.cpp delta/decode_families.cpp
          delta/decode_inputs.cpp delta/gated_norm.cpp delta/layer_inputs.cpp delta/prefill.cpp
          stream/aliases.cpp stream/families.cpp stream/inputs.cpp
          delta/prefill_presets.cpp delta/prefill_properties.cpp stream/shrinking.cpp
          stream/sizes.cpp delta/prefill_slips.cpp stream/workloads.cpp
          delta/programs.cpp stream/slices.cpp stream/stream.cpp delta/swaps.cpp delta/words.cpp
  PUBLIC assay::engine assay::cpu assay::ncp_operations assay::pace_reference)

assay_hot(engine/budget.cpp engine/guarded_buffer.cpp engine/values.cpp stream/stream.cpp)

assay_library(checker SOURCES checker.cpp PUBLIC assay::properties)

if(ASSAY_TESTS)
  assay_library(arbitrary SOURCES arbitrary_case.cpp delta/facts.cpp delta/handover.cpp
                PUBLIC assay::properties assay::reference rapidcheck)
  target_compile_options(assay_arbitrary PRIVATE -O0)
endif()
assay_test(engine
  SOURCES engine/budget_test.cpp engine/case_file_test.cpp engine/check_test.cpp
          engine/declaration_test.cpp engine/draw_test.cpp engine/guarded_buffer_test.cpp
          engine/known_failures_test.cpp engine/toy_operations.cpp
  LIBRARIES assay::properties)
assay_test(assertion SOURCES assertion_test.cpp LIBRARIES assay::checker)
assay_test(delta
  SOURCES delta/backward_test.cpp delta/decode_test.cpp
          delta/prefill_test.cpp delta/theory_test.cpp
  LIBRARIES assay::arbitrary)
assay_test(aliases SOURCES delta/prefill_aliases_test.cpp LIBRARIES assay::properties)
assay_test(version1 SOURCES version1_test.cpp LIBRARIES assay::properties)
if(ASSAY_TESTS)
  target_compile_definitions(version1_test
    PRIVATE ASSAY_RECIPES="${CMAKE_CURRENT_SOURCE_DIR}/version1_recipes.jsonl")
endif()

add_subdirectory(pace)
add_subdirectory(ncp)
