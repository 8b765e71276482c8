assay_library(bench
  SOURCES comparison.cpp comparison_text.cpp contestant.cpp meter.cpp statistics.cpp
          timing_file.cpp timing_run.cpp
  PUBLIC assay::properties
  PRIVATE benchmark::benchmark)

assay_test(bench SOURCES comparison_test.cpp statistics_test.cpp timing_run_test.cpp
           LIBRARIES assay::bench)

# An unpacked flashinfer-python wheel's flashinfer/data folder. docs/performance.md says how to get it.
set(ASSAY_FLASHINFER_DIR "" CACHE PATH "Build FlashInfer's kernel as a plugin, from these headers")
if(ASSAY_FLASHINFER_DIR AND ASSAY_HAS_NVCC)
  assay_library(flashinfer MODULE SOURCES peers/flashinfer_plugin.cu PRIVATE CUDA::cudart_static)
  target_include_directories(assay_flashinfer SYSTEM PRIVATE ${ASSAY_FLASHINFER_DIR}/include
    ${ASSAY_FLASHINFER_DIR}/cutlass/include ${ASSAY_FLASHINFER_DIR}/cutlass/tools/util/include)
  # FlashInfer's own flags.
  target_compile_options(assay_flashinfer PRIVATE -gencode=arch=compute_90a,code=sm_90a
    -use_fast_math --expt-relaxed-constexpr -DFLAT_SM90A_ENABLED)
  target_link_options(assay_flashinfer PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(ASSAY_TESTS AND ASSAY_HAS_NVCC)
  assay_library(slowed MODULE SOURCES slowed_plugin.cu PRIVATE assay::core CUDA::cudart_static)
  target_compile_options(assay_slowed PRIVATE -gencode=arch=compute_80,code=[sm_80,compute_80]
    -gencode=arch=compute_90,code=sm_90 $<$<BOOL:${ASSAY_WERROR}>:-Werror=all-warnings>)
  target_link_options(assay_slowed PRIVATE LINKER:--exclude-libs,ALL)
endif()
