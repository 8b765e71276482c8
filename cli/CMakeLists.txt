assay_library(cli
  SOURCES arguments.cpp
          bench_command.cpp
          check_command.cpp
          command_line.cpp
          drift_command.cpp
          fuzz_command.cpp
          golden_command.cpp
          isolation_arguments.cpp
          list_command.cpp
          parser.cpp
          power_command.cpp
          probe_command.cpp
          reference_command.cpp
          run_arguments.cpp
  PUBLIC assay::bench assay::drift assay::properties
  PRIVATE assay::campaign assay::golden_stored assay::worker CLI11::CLI11)
target_compile_definitions(assay_cli PRIVATE ASSAY_VERSION="${PROJECT_VERSION}")
# CLI11 compiles slowly, and parses once.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

assay_library(power_module MODULE SOURCES power_module.cpp PRIVATE assay::power)

add_executable(assay main.cpp)
assay_configure(assay)
target_link_libraries(assay PRIVATE assay::cli)
