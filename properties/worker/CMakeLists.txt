assay_library(worker SOURCES channel.cpp messages.cpp timeout.cpp serve.cpp worker_runner.cpp
              PUBLIC assay::engine)

if(ASSAY_TESTS)
  assay_library(mishaps MODULE SOURCES mishaps_plugin.cpp PRIVATE assay::properties)
  assay_test(worker SOURCES messages_test.cpp timeout_test.cpp worker_runner_test.cpp
             LIBRARIES assay::worker assay::properties PLUGINS mishaps gpu)
  add_dependencies(worker_test assay)
endif()
