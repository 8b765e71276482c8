#include "assay/reference/delta/theory/program.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace assay::delta {

double dot(const Point& a, const Point& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Point unit_vector(int64_t size, int64_t index) {
  Point point(size);
  point.at(index) = 1;
  return point;
}

Points identity_matrix(int64_t size) {
  Points rows(size);
  for (int64_t i = 0; i < size; ++i) rows[i] = unit_vector(size, i);
  return rows;
}

int64_t nearest(const Points& images, const Point& output) {
  int64_t best = -1;
  double largest = -INFINITY;
  for (int64_t i = 0; i < std::ssize(images); ++i) {
    const double agreement = dot(images[i], output);
    if (!std::isfinite(agreement) || agreement <= largest) continue;
    best = i;
    largest = agreement;
  }
  return best;
}

Update swap_update(int64_t size, Swap swap, SwapKeys keys) {
  const double element = keys == SwapKeys::exact ? 1 : std::numbers::sqrt2 / 2;
  Update update{.key = Point(size), .beta = keys == SwapKeys::exact ? 1.0 : 2.0};
  update.key.at(swap.first) = element;
  update.key.at(swap.second) = -element;
  return update;
}

}  // namespace assay::delta
