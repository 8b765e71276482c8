# A project that uses assay: an installed one, or with -DASSAY_SOURCE=… a checkout.
cmake_minimum_required(VERSION 3.22)
project(outside LANGUAGES C CXX)
enable_testing()
find_package(GTest REQUIRED)

if(ASSAY_SOURCE)
  add_subdirectory(${ASSAY_SOURCE} assay EXCLUDE_FROM_ALL)
else()
  find_package(assay 0.1 REQUIRED)
endif()

# A plugin needs one header, and links to nothing of assay's.
add_library(mine MODULE ../plugin.c)
target_link_libraries(mine PRIVATE assay::plugin m)

add_executable(kernel_test kernel_test.cpp)
target_link_libraries(kernel_test PRIVATE assay::checker GTest::gtest_main)
target_compile_definitions(kernel_test PRIVATE MY_PLUGIN="$<TARGET_FILE:mine>")
add_dependencies(kernel_test mine)
assay_add_gpu_plugin(kernel_test)  # For kernels that declare the device cuda.
add_test(NAME kernel COMMAND kernel_test)

add_executable(one_update one_update.cpp)
target_link_libraries(one_update PRIVATE assay::reference)
add_test(NAME reference COMMAND one_update)

if(TARGET assay::kernels)
  add_executable(refusal refusal.cpp)
  target_link_libraries(refusal PRIVATE assay::kernels)
  add_test(NAME kernels COMMAND refusal)
endif()
