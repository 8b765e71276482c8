assay_library(core
  SOURCES device.cpp dtype.cpp files.cpp interruption.cpp outputs.cpp parallel.cpp
          periods.cpp plugin_library.cpp process.cpp random.cpp safetensors.cpp settings.cpp stored_type.cpp
          tensor.cpp tensor_reader.cpp
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
assay_hot(dtype.cpp random.cpp stored_type.cpp tensor.cpp)

assay_test(core
  SOURCES dtype_test.cpp files_test.cpp parallel_test.cpp random_test.cpp
          safetensors_test.cpp settings_test.cpp stored_type_test.cpp tensor_test.cpp
          tensor_reader_test.cpp
  LIBRARIES assay::core)
