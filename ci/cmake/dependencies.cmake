# Libraries. All but fmt, Google Benchmark and the tests' are headers only.

# One error names all that are missing, so that nobody has to find them one build at a time.
macro(assay_require package debian_name conda_name)
  find_package(${package} QUIET CONFIG)
  if(NOT ${package}_FOUND)
    string(APPEND assay_missing " ${package}")
    string(APPEND assay_missing_debian " ${debian_name}")
    string(APPEND assay_missing_conda " ${conda_name}")
  endif()
endmacro()

find_package(Threads REQUIRED)
assay_require(Eigen3 libeigen3-dev eigen)
assay_require(Boost libboost-dev libboost-devel)
assay_require(fmt libfmt-dev fmt)
assay_require(nlohmann_json nlohmann-json3-dev nlohmann_json)
if(ASSAY_COMMAND)
  assay_require(CLI11 libcli11-dev cli11)
  assay_require(benchmark libbenchmark-dev benchmark)
endif()
if(ASSAY_TESTS)
  assay_require(GTest "libgtest-dev libgmock-dev" "gtest gmock")
  assay_require(rapidcheck librapidcheck-dev rapidcheck)
  enable_testing()
endif()
if(assay_missing)
  message(FATAL_ERROR "assay needs these libraries:${assay_missing}\n"
                      "  Debian, Ubuntu: apt install${assay_missing_debian}\n"
                      "  conda:          conda install -c conda-forge${assay_missing_conda}\n"
                      "If they lie elsewhere, set CMAKE_PREFIX_PATH.")
endif()
