# What a check needs.
assay_library(reference_base
  SOURCES input_checks.cpp precision.cpp small_product.cpp delta/prefill_precise.cpp
          delta/backward_double.cpp delta/backward_float.cpp delta/backward_problem.cpp
          delta/decode.cpp delta/decode_problem.cpp
          delta/prefill_double.cpp delta/prefill_float.cpp delta/prefill_problem.cpp
          delta/schedule.cpp delta/theory/by_depth.cpp delta/theory/cascade.cpp
          delta/theory/group.cpp delta/theory/one_layer.cpp delta/theory/program.cpp
          delta/theory/tasks.cpp
  PUBLIC assay::core
  PRIVATE Eigen3::Eigen Boost::headers)
# With the rest, which the program does not have to wait for.
assay_library(reference
  SOURCES delta/backward_precise.cpp delta/layer_double.cpp delta/layer_problem.cpp
          delta/theory/spectrum.cpp
  PUBLIC assay::reference_base
  PRIVATE Eigen3::Eigen Boost::headers)
# GCC's analysis of Eigen's packet code raises false alarms.
foreach(target assay_reference_base assay_reference)
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endforeach()
set_source_files_properties(small_product.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
assay_hot(precision.cpp small_product.cpp delta/backward_double.cpp delta/backward_float.cpp
          delta/prefill_double.cpp delta/prefill_float.cpp)
# Its loops choose between two results, which GCC vectorises only if neither could trap.
set_property(SOURCE precision.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math)

assay_test(reference
  SOURCES precision_test.cpp delta/decode_test.cpp delta/layer_test.cpp delta/prefill_test.cpp
          delta/theory/tasks_test.cpp small_product_test.cpp
  LIBRARIES assay::reference)

add_subdirectory(autodiff)
add_subdirectory(pace)
add_subdirectory(ncp)
