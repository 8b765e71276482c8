cmake_minimum_required(VERSION 3.22)
project(assay VERSION 0.1.0 LANGUAGES C CXX)

option(ASSAY_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ASSAY_PYTHON "Build the Python extension" OFF)
option(ASSAY_CUDA "Build the CUDA kernels if nvcc is found" ON)
option(ASSAY_WERROR "Treat compiler warnings as errors" OFF)

include(ci/cmake/toolchain.cmake)
include(ci/cmake/dependencies.cmake)
include(ci/cmake/targets.cmake)

foreach(folder core reference report properties properties/worker gpu bench fuzz fuzz/campaign
               golden cli fuzz/parsers)
  add_subdirectory(${folder})
endforeach()
if(ASSAY_TESTS)
  add_subdirectory(docs)
endif()
if(ASSAY_PYTHON)
  add_subdirectory(python)
endif()
