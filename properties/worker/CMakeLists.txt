assay_library(worker SOURCES channel.cpp messages.cpp patience.cpp serve.cpp worker_runner.cpp
              PUBLIC assay::engine)
target_sources(assay_cli PRIVATE ${PROJECT_SOURCE_DIR}/cli/run_arguments.cpp)
target_link_libraries(assay_cli PRIVATE assay::worker)

if(ASSAY_TESTS)
  assay_library(mishaps MODULE SOURCES mishaps_plugin.cpp PRIVATE assay::properties)
  assay_test(worker SOURCES messages_test.cpp patience_test.cpp worker_runner_test.cpp
             LIBRARIES assay::worker assay::properties PLUGINS mishaps gpu)
  add_dependencies(worker_test assay)
endif()
