assay_library(bench
  SOURCES comparison.cpp comparison_text.cpp contestant.cpp meter.cpp statistics.cpp
          timing_file.cpp timing_run.cpp
  PUBLIC assay::properties
  PRIVATE benchmark::benchmark)

assay_test(bench SOURCES comparison_test.cpp statistics_test.cpp timing_run_test.cpp
           LIBRARIES assay::bench assay::ncp_faults)

if(ASSAY_TESTS AND ASSAY_HAS_NVCC)
  assay_library(slowed MODULE SOURCES slowed_plugin.cu PRIVATE assay::core CUDA::cudart_static)
  target_compile_options(assay_slowed PRIVATE -gencode=arch=compute_80,code=[sm_80,compute_80]
    -gencode=arch=compute_90,code=sm_90 $<$<BOOL:${ASSAY_WERROR}>:-Werror=all-warnings>)
  target_link_options(assay_slowed PRIVATE LINKER:--exclude-libs,ALL)
endif()
