#include "assay/fuzz/tolerances.h"

#include <algorithm>
#include <cmath>

namespace assay::fuzz {
namespace {

// Calls visit(|result − truth|, |truth|) for every element.
template <class Visit>
void for_each_difference(const Tensor& result, const Tensor& truth, Visit visit) {
  const std::vector<double> actual = result.values();
  const std::vector<double> expected = truth.values();
  for (size_t i = 0; i < actual.size(); ++i) {
    visit(std::abs(actual[i] - expected[i]), std::abs(expected[i]));
  }
}

}  // namespace

double relative_distance(const Tensor& result, const Tensor& truth) {
  double errors = 0;
  double signal = 0;
  for_each_difference(result, truth, [&](double error, double size) {
    errors += error * error;
    signal += size * size;
  });
  return errors == 0 ? 0 : std::sqrt(errors / signal);
}

double largest_difference(const Tensor& result, const Tensor& truth) {
  double largest = 0;
  for_each_difference(result, truth, [&](double error, double) {
    if (std::isnan(error) || error > largest) largest = error;
  });
  return largest;
}

bool within_sum(const Tensor& result, const Tensor& truth, double absolute, double relative) {
  bool within = true;
  for_each_difference(result, truth, [&](double error, double size) {
    within &= error <= absolute + relative * size;
  });
  return within;
}

bool within_either(const Tensor& result, const Tensor& truth, double tolerance) {
  bool within = true;
  for_each_difference(result, truth, [&](double error, double size) {
    within &= error <= tolerance * std::max(1.0, size);
  });
  return within;
}

}  // namespace assay::fuzz
