assay_library(golden SOURCES vector.cpp verify.cpp PUBLIC assay::properties)

# The assembler puts the stored files into the program, which then needs no checkout.
set(folder ${CMAKE_CURRENT_SOURCE_DIR}/vectors)
file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*.safetensors)
foreach(file ${files})
  file(RELATIVE_PATH path ${folder} ${file})
  file(SIZE ${file} size)
  string(MAKE_C_IDENTIFIER assay_golden_${path} symbol)
  string(APPEND symbols "asm(R\"(.pushsection .rodata\n${symbol}: .incbin \"${file}\"\n.popsection)\");\n"
         "extern \"C\" [[gnu::visibility(\"hidden\")]] const char ${symbol}[];\n")
  string(APPEND entries "    {\"${path}\", {${symbol}, ${size}}},\n")
endforeach()
file(CONFIGURE OUTPUT stored_files.cpp @ONLY CONTENT [[
#include "assay/golden/stored.h"

@symbols@
std::vector<assay::golden::StoredFile> assay::golden::stored_files() {
  return {
@entries@  };
}
]])
set(generated ${CMAKE_CURRENT_BINARY_DIR}/stored_files.cpp)
set_source_files_properties(${generated} PROPERTIES OBJECT_DEPENDS "${files}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
assay_library(golden_stored SOURCES stored.cpp ${generated} PUBLIC assay::golden)

if(NOT ASSAY_TESTS)
  return()
endif()
assay_library(golden_maker
  SOURCES delta/backward_vectors.cpp delta/decode_vectors.cpp stream/design.cpp
          delta/prefill_by_hand.cpp delta/prefill_vectors.cpp make.cpp
          pace/pool_by_hand.cpp pace/pool_vectors.cpp pace/state_vectors.cpp
  PUBLIC assay::golden assay::reference)
# Tables, which take longer to optimise than to run.
target_compile_options(assay_golden_maker PRIVATE -O0)
add_executable(assay_write_golden write_main.cpp)
assay_configure(assay_write_golden)
target_link_libraries(assay_write_golden PRIVATE assay::golden_maker)

assay_test(golden
  SOURCES make_test.cpp pace/vectors_test.cpp verify_test.cpp
  LIBRARIES assay::golden_maker assay::golden_stored
  PLUGINS planted)
add_subdirectory(ncp)
