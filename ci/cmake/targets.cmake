# How a folder declares its library and its tests.

# Headers are included as "assay/<folder>/<name>.h", here as after installation.
set(ASSAY_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${ASSAY_INCLUDE_DIR}/assay)
foreach(folder core reference report properties gpu fuzz golden bench cli python)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${ASSAY_INCLUDE_DIR}/assay/${folder} SYMBOLIC)
endforeach()

function(assay_configure target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${ASSAY_INCLUDE_DIR}>)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:${ASSAY_CXX_FLAGS}>")
endfunction()

# assay_library(<name> [MODULE] SOURCES ... [PUBLIC libraries] [PRIVATE libraries])
# A MODULE is a plugin.
function(assay_library name)
  cmake_parse_arguments(ARG "MODULE" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  if(ARG_MODULE)
    add_library(assay_${name} MODULE ${ARG_SOURCES})
  else()
    add_library(assay_${name} STATIC ${ARG_SOURCES})
    add_library(assay::${name} ALIAS assay_${name})
  endif()
  assay_configure(assay_${name})
  target_link_libraries(assay_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

# assay_test(<name> SOURCES ... [LIBRARIES ...] [PLUGINS ...]) makes the program <name>_test.
function(assay_test name)
  if(NOT ASSAY_TESTS)
    return()
  endif()
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES;PLUGINS" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  assay_configure(${name}_test)
  # Tests spend their time in the libraries, and compile twice as fast like this.
  target_compile_options(${name}_test PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  target_link_libraries(${name}_test PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  foreach(plugin ${ARG_PLUGINS})
    add_dependencies(${name}_test assay_${plugin})
  endforeach()
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "GPU TESTS SKIPPED")
endfunction()
