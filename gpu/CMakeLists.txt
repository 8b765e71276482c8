# The plugin holds the CUDA device, which needs only the driver, and our kernels if nvcc is there.
assay_library(gpu MODULE SOURCES compare_periods.cpp cuda_device.cpp instruments.cpp plugin.cpp
              PRIVATE ${CMAKE_DL_LIBS})
if(NOT ASSAY_HAS_NVCC)
  return()
endif()

set(portable_code -gencode=arch=compute_80,code=[sm_80,compute_80] -gencode=arch=compute_90,code=sm_90)
set(hopper_code -gencode=arch=compute_90a,code=sm_90a)
set(cuda_flags -lineinfo -Xfatbin=-compress-all -Xcompiler=-Wall,-Wextra
               $<$<BOOL:${ASSAY_WERROR}>:-Werror=all-warnings>)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)

set(portable_sources delta/backward_gather.cu delta/backward_portable.cu delta/decode.cu
                     delta/prefill_portable.cu ncp/logit_rows.cu pace/decode.cu pace/packing.cu
                     pace/plain.cu)
# These have no code of their own for Hopper, so one pass of the front end serves both.
set(common_code -gencode=arch=compute_80,code=[sm_80,sm_90,compute_80])
set(common_sources
  delta/gates.cu layer/causal_conv.cu layer/gated_norm.cu ncp/attn_res.cu ncp/codebook.cu
  ncp/codebook_portable.cu ncp/concepts.cu ncp/crc.cu ncp/irc.cu ncp/norm.cu ncp/norm_rope.cu
  ncp/optimizers.cu ncp/residuals_portable.cu ncp/router.cu ncp/swiglu.cu ncp/token_loss.cu
  rowwise/totals.cu)
set(hopper_sources
  delta/hopper/backward_gradients.cu delta/hopper/backward_sweeps.cu delta/hopper/chain.cu
  delta/hopper/plan.cu delta/hopper/precise_pass.cu delta/hopper/prefill_passes.cu
  ncp/assign_hopper.cu ncp/codebook_gradient_tf32.cu ncp/codebook_tf32.cu ncp/mixture_hopper.cu
  ncp/residuals_hopper.cu pace/decode_hopper.cu pace/rounding_pass.cu)
assay_library(kernels
  SOURCES ${portable_sources} ${common_sources} ${hopper_sources} delta/backward.cpp
          delta/hopper/planner.cpp delta/prefill.cpp stream/requirements.cpp hardware.cpp
          hopper/tensor_map.cpp ncp/blas.cpp pace/layout.cpp pace/prefill.cpp
  PUBLIC CUDA::cudart_static ${CMAKE_DL_LIBS})
target_compile_options(assay_kernels PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
set_source_files_properties(${portable_sources} PROPERTIES COMPILE_OPTIONS "${portable_code}")
set_source_files_properties(${common_sources} PROPERTIES COMPILE_OPTIONS "${common_code}")
set_source_files_properties(${hopper_sources} hopper/hopper_test.cu
                            PROPERTIES COMPILE_OPTIONS "${hopper_code}")

target_sources(assay_gpu PRIVATE delta/plugin.cpp layer/plugin.cpp ncp/plugin.cpp pace/plugin.cpp
                                 stream/binding.cpp)
target_compile_definitions(assay_gpu PRIVATE ASSAY_HAS_KERNELS)
target_link_libraries(assay_gpu PRIVATE assay::kernels)
# A process may hold another CUDA runtime, such as PyTorch's. Ours must not stand in for it.
target_link_options(assay_gpu PRIVATE LINKER:--exclude-libs,ALL)

# What can be tested of the kernels without a GPU.
assay_test(gpu_host SOURCES delta/hopper/planner_test.cpp hardware_test.cpp hopper/swizzle_test.cpp
                            ncp/launch_test.cpp pace/layout_test.cpp
           LIBRARIES assay::kernels assay::pace_reference)
assay_test(gpu
  SOURCES delta/kernels_test.cpp delta/prefill_test.cpp hopper/hopper_test.cu ncp/sizes_test.cpp
          ncp/token_loss_test.cpp pace/decode_test.cpp
  LIBRARIES assay::kernels assay::arbitrary
  PLUGINS gpu)
if(ASSAY_TESTS)
  target_compile_options(gpu_test PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
endif()
