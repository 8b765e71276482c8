if(NOT ASSAY_TESTS)
  return()
endif()

# The project's own compiler builds these too, so that its warnings and clang-tidy see them.
assay_library(parser_targets SOURCES fuzzer.cpp targets.cpp 
              PRIVATE assay::cli assay::golden assay::worker)
target_compile_options(assay_parser_targets PRIVATE -O0)

# The target parser_fuzzer, which ci/fuzz-parsers builds and runs. Clang compiles only the sources
# that see untrusted bytes again, with the sanitizers. They come first in the link, and so replace
# their ordinary objects; Eigen's templates are not compiled twice.
set(sanitized_sources
  bench/timing_file.cpp
  cli/arguments.cpp
  core/dtype.cpp core/files.cpp core/safetensors.cpp core/settings.cpp core/stored_type.cpp
  core/tensor.cpp core/tensor_reader.cpp
  drift/capture.cpp drift/capture_file.cpp drift/head_choice.cpp
  fuzz/parsers/fuzzer.cpp fuzz/parsers/targets.cpp
  golden/vector.cpp
  properties/delta/decode_calls.cpp properties/delta/decode_inputs.cpp
  properties/stream/aliases.cpp properties/stream/inputs.cpp
  properties/stream/sizes.cpp properties/stream/stream.cpp properties/delta/swaps.cpp
  properties/engine/case_file.cpp properties/engine/declaration.cpp properties/engine/aliases.cpp
  properties/engine/domain.cpp properties/engine/layout.cpp properties/engine/problem.cpp
  properties/pace/formats.cpp properties/pace/pool_inputs.cpp properties/pace/state_cases.cpp
  properties/worker/messages.cpp
  reference/delta/decode_problem.cpp reference/delta/prefill_problem.cpp reference/input_checks.cpp
  reference/pace/format.cpp reference/pace/pool.cpp reference/pace/pool_problem.cpp
  reference/pace/scheme.cpp reference/pace/state_problem.cpp reference/pace/state_store.cpp
  report/json.cpp)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
set(includes "$<TARGET_PROPERTY:assay_parser_targets,INCLUDE_DIRECTORIES>")
set(includes "$<FILTER:$<REMOVE_DUPLICATES:${includes}>,EXCLUDE,^(/usr/include)?$>")

foreach(source ${sanitized_sources})
  string(MAKE_C_IDENTIFIER ${source} stem)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} clang++ -std=c++20 -O0 -gline-tables-only ${sanitizers}
            -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/libraries.txt
            "-I$<JOIN:${includes},;-I>"
            -MD -MF ${object}.d -c ${PROJECT_SOURCE_DIR}/${source} -o ${object}
    DEPENDS ${PROJECT_SOURCE_DIR}/${source}
    DEPFILE ${object}.d
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
    COMMENT "Building ${source} with sanitizers"
    COMMAND_EXPAND_LISTS VERBATIM)
  list(APPEND objects ${object})
endforeach()

assay_collect(assay_cli)
set(libraries ${found})
foreach(library ${libraries} benchmark::benchmark fmt::fmt)
  list(APPEND archives $<TARGET_FILE:${library}>)
endforeach()
set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/assay_parser_fuzzer)
add_custom_command(OUTPUT ${program}
  COMMAND clang++ ${sanitizers} ${objects} -Wl,--start-group ${archives} -Wl,--end-group -o ${program}
  DEPENDS ${objects} ${libraries}
  VERBATIM)
add_custom_target(parser_fuzzer DEPENDS ${program})
