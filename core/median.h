#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace assay {

// Of an even count, the mean of the middle two. Of none, 0. No value may be NaN.
template <class Real>
double median_of(std::vector<Real> values) {
  if (values.empty()) return 0;
  const auto upper = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, upper);
  if (values.size() % 2 == 1) return *upper;
  return (static_cast<double>(*std::max_element(values.begin(), upper)) + *upper) / 2;
}

// Of what `value_of` gives for each item.
template <class Item>
double median_of(const std::vector<Item>& items, const auto& value_of) {
  std::vector<double> values(items.size());
  std::ranges::transform(items, values.begin(), value_of);
  return median_of(std::move(values));
}

}  // namespace assay
