# The plugin holds the CUDA device, which needs only the driver, and our kernels if nvcc is there.
assay_library(gpu MODULE SOURCES cuda_device.cpp instruments.cpp plugin.cpp PRIVATE ${CMAKE_DL_LIBS})
if(NOT ASSAY_HAS_NVCC)
  return()
endif()

set(portable_code -gencode=arch=compute_80,code=[sm_80,compute_80] -gencode=arch=compute_90,code=sm_90)
set(hopper_code -gencode=arch=compute_90a,code=sm_90a)
set(cuda_flags -lineinfo -Xcompiler=-Wall,-Wextra
               $<$<BOOL:${ASSAY_WERROR}>:-Werror=all-warnings>)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)

assay_library(kernels
  SOURCES delta/prefill.cpp delta/prefill_chain.cu delta/prefill_hopper.cu delta/prefill_launches.cpp
          delta/prefill_portable.cu delta/prefill_plan.cu hopper/tensor_map.cpp
  PUBLIC CUDA::cudart_static)
target_compile_options(assay_kernels PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
set_source_files_properties(delta/prefill_portable.cu PROPERTIES COMPILE_OPTIONS "${portable_code}")
set_source_files_properties(
  delta/prefill_chain.cu delta/prefill_hopper.cu delta/prefill_plan.cu hopper/hopper_test.cu
  PROPERTIES COMPILE_OPTIONS "${hopper_code}")

target_sources(assay_gpu PRIVATE delta/prefill_plugin.cpp)
target_compile_definitions(assay_gpu PRIVATE ASSAY_HAS_KERNELS)
target_link_libraries(assay_gpu PRIVATE assay::kernels)
# A process may hold another CUDA runtime, such as PyTorch's. Ours must not stand in for it.
target_link_options(assay_gpu PRIVATE LINKER:--exclude-libs,ALL)

# What can be tested of the kernels without a GPU.
assay_test(gpu_host SOURCES delta/prefill_launches_test.cpp hopper/swizzle_test.cpp
           LIBRARIES assay::kernels)
assay_test(gpu
  SOURCES delta/prefill_test.cpp hopper/hopper_test.cu
  LIBRARIES assay::kernels assay::arbitrary
  PLUGINS gpu)
if(ASSAY_TESTS)
  target_compile_options(gpu_test PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
endif()
