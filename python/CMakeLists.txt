find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS arrays.cpp kernel.cpp launch.cpp module.cpp
                    head_choice.cpp theory.cpp)
assay_configure(_native)
target_link_libraries(_native PRIVATE assay::cli)
target_sources(_native PRIVATE ncp_checks.cpp ncp_model.cpp)
target_link_libraries(_native PRIVATE assay::ncp_checks)

install(TARGETS _native assay_gpu LIBRARY DESTINATION assay)
