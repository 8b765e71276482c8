// Fifty decimal digits, as an Eigen scalar. Several hundred times slower than double.
#pragma once

#include <boost/multiprecision/cpp_bin_float.hpp>
#include <boost/multiprecision/eigen.hpp>

#include "assay/reference/matrix.h"

namespace assay {

using Precise = boost::multiprecision::cpp_bin_float_50;

}  // namespace assay
