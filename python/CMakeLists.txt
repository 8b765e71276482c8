find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS archive.cpp arrays.cpp kernel.cpp
                    launch.cpp module.cpp head_choice.cpp operation.cpp packed_format.cpp
                    reference_operation.cpp theory.cpp)
assay_configure(_native)
target_link_libraries(_native PRIVATE assay::cli assay::reference)
target_sources(_native PRIVATE files.cpp scheme.cpp)
target_sources(_native PRIVATE ncp_checks.cpp ncp_model.cpp ncp_table.cpp)
target_link_libraries(_native PRIVATE assay::ncp_checks)

if(NOT SKBUILD)
  return()
endif()
install(TARGETS _native assay_gpu assay_power_module LIBRARY DESTINATION assay)
install(FILES ${PROJECT_SOURCE_DIR}/include/plugin.h DESTINATION assay/include)
# The wheel carries its shared libraries, so that it runs on a machine that could not build it.
set_target_properties(_native assay_power_module PROPERTIES INSTALL_RPATH $ORIGIN)
foreach(target benchmark::benchmark fmt::fmt)
  get_target_property(kind ${target} TYPE)
  if(kind STREQUAL "SHARED_LIBRARY")
    get_target_property(library ${target} LOCATION)
    file(REAL_PATH ${library} library)
    install(FILES ${library} DESTINATION assay RENAME $<TARGET_SONAME_FILE_NAME:${target}>)
  endif()
endforeach()
