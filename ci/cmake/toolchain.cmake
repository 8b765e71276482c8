# Compilers and their flags.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  # Unoptimised, Eigen makes a check too slow to use. This reaches no folder of the parent project.
  string(APPEND CMAKE_CXX_FLAGS " ${CMAKE_CXX_FLAGS_RELEASE}")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The program finds the GPU plugin beside itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Not with the tests, whose build clang-tidy reads: it cannot load GCC's precompiled headers.
include(CMakeDependentOption)
cmake_dependent_option(ASSAY_PRECOMPILE "Precompile the headers that most sources include" ON
  "PROJECT_IS_TOP_LEVEL;NOT ASSAY_TESTS;CMAKE_CXX_COMPILER_ID MATCHES ^GNU" OFF)

find_program(ASSAY_CCACHE ccache)
if(ASSAY_CCACHE)
  foreach(language C CXX CUDA)
    # With relative paths, the tests' build and the wheel's build share their objects.
    set(CMAKE_${language}_COMPILER_LAUNCHER
        ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${ASSAY_CCACHE})
  endforeach()
  if(ASSAY_PRECOMPILE)
    list(INSERT CMAKE_CXX_COMPILER_LAUNCHER 3
         CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime)
  endif()
  # Line information would otherwise tie each CUDA object to its build folder.
  list(INSERT CMAKE_CUDA_COMPILER_LAUNCHER 3 CCACHE_NOHASHDIR=1)
endif()

# A fused multiply-add would make generated inputs depend on the processor.
set(ASSAY_CXX_FLAGS -Wall -Wextra -Wshadow -ffp-contract=off $<$<BOOL:${ASSAY_WERROR}>:-Werror>
                    $<$<NOT:$<CONFIG:Debug>>:-O1>)
set(ASSAY_HOT_FLAGS $<$<NOT:$<CONFIG:Debug>>:-O3>)

include(CheckCXXSourceRuns)
if(NOT CMAKE_CROSSCOMPILING)
  check_cxx_source_runs(
    "int main() { return !(__builtin_cpu_supports(\"avx2\") && __builtin_cpu_supports(\"fma\")); }"
    ASSAY_HOST_HAS_AVX2)
endif()
option(ASSAY_AVX2 "Vectorise with AVX2 and FMA" ${ASSAY_HOST_HAS_AVX2})
if(ASSAY_AVX2)
  list(APPEND ASSAY_CXX_FLAGS -mavx2 -mfma)
endif()

if(ASSAY_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(ASSAY_CUDA AND CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES OFF)  # Each kernel names its own.
  enable_language(CUDA)
  # CMake before 3.25.2 does not know these flags.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  find_package(CUDAToolkit REQUIRED)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.5)
    set(ASSAY_HAS_NVCC ON)
  endif()
endif()
if(NOT ASSAY_HAS_NVCC)
  message(STATUS "No nvcc 12.5 or later: building without assay's own CUDA kernels")
endif()
