assay_library(autodiff SOURCES algebra.cpp tape_double.cpp tape_float.cpp PUBLIC assay::reference_base)
assay_hot(tape_double.cpp tape_float.cpp)
# At 50 digits, which a check does not have to wait for.
assay_library(autodiff_precise SOURCES tape_precise.cpp PUBLIC assay::autodiff
              PRIVATE Eigen3::Eigen Boost::headers)
