# How a folder declares its library and its tests.

# Headers are included as "assay/<folder>/<name>.h", here as after installation. The stable ones lie
# in include/, and the others beside their sources.
if(NOT ASSAY_INCLUDE_DIR)
  set(ASSAY_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
endif()
file(MAKE_DIRECTORY ${ASSAY_INCLUDE_DIR}/assay)
foreach(folder core reference report properties cpu gpu drift fuzz golden bench cli python)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${ASSAY_INCLUDE_DIR}/assay/${folder} SYMBOLIC)
endforeach()

# All that a plugin needs: #include "plugin.h".
add_library(assay_plugin INTERFACE)
add_library(assay::plugin ALIAS assay_plugin)
set_target_properties(assay_plugin PROPERTIES EXPORT_NAME plugin)
file(MAKE_DIRECTORY ${ASSAY_INCLUDE_DIR}/assay/plugin)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/plugin.h ${ASSAY_INCLUDE_DIR}/assay/plugin/plugin.h SYMBOLIC)
target_include_directories(assay_plugin INTERFACE $<BUILD_INTERFACE:${ASSAY_INCLUDE_DIR}/assay/plugin>
                                                  $<INSTALL_INTERFACE:include/assay/plugin>)

# Most code runs once a case, and compiles faster with -O1. This names the sources whose loops run
# once an element.
function(assay_hot)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS ${ASSAY_HOT_FLAGS})
  set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

function(assay_configure target)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${ASSAY_INCLUDE_DIR}>
                                               $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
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
    target_compile_features(assay_${name} INTERFACE cxx_std_20)
  endif()
  add_library(assay::${name} ALIAS assay_${name})
  set_target_properties(assay_${name} PROPERTIES EXPORT_NAME ${name})
  # No public header includes these, so the user of an installed assay does without them.
  foreach(list ARG_PUBLIC ARG_PRIVATE)
    list(TRANSFORM ${list} REPLACE "^(Eigen3|Boost)::.*" "$<BUILD_INTERFACE:\\0>")
  endforeach()
  assay_configure(assay_${name})
  target_link_libraries(assay_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

# Appends `target`, and each of our libraries that it links to, to the list `found`.
function(assay_collect target)
  get_target_property(aliased ${target} ALIASED_TARGET)
  if(aliased)
    set(target ${aliased})
  endif()
  if(NOT target MATCHES "^assay_" OR target IN_LIST found)
    return()
  endif()
  list(APPEND found ${target})
  get_target_property(libraries ${target} LINK_LIBRARIES)
  foreach(library ${libraries})
    if(TARGET ${library})
      assay_collect(${library})
    endif()
  endforeach()
  set(found ${found} PARENT_SCOPE)
endfunction()

# Parsing these takes a second, in each source of the given libraries and of those that they link to.
# nlohmann/json.hpp would slow every source that does not need it.
function(assay_precompile_headers)
  if(NOT ASSAY_PRECOMPILE)
    return()
  endif()
  target_precompile_headers(assay_core PRIVATE
    <fmt/ranges.h> <algorithm> <cmath> <filesystem> <fstream> <functional> <numeric> <optional> <set>
    <assay/core/error.h> <assay/core/settings.h> <assay/core/tensor.h>)
  foreach(target ${ARGN})
    assay_collect(${target})
  endforeach()
  list(REMOVE_ITEM found assay_core)
  foreach(target ${found})
    target_precompile_headers(${target} REUSE_FROM assay_core)
  endforeach()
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
