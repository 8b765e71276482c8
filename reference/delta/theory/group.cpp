#include "assay/reference/delta/theory/group.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "assay/core/error.h"

namespace assay::delta {

Permutation identity_on(int64_t degree) {
  Permutation identity(degree);
  std::iota(identity.begin(), identity.end(), 0);
  return identity;
}

Permutation compose(const Permutation& later, const Permutation& earlier) {
  Permutation product = earlier;
  for (int64_t& image : product) image = later[image];
  return product;
}

Permutation then_swap(Permutation permutation, Swap swap) {
  std::iter_swap(std::ranges::find(permutation, swap.first),
                 std::ranges::find(permutation, swap.second));
  return permutation;
}

std::vector<Swap> swaps_of(Permutation permutation) {
  std::vector<Swap> swaps;
  for (int64_t i = 0; i < std::ssize(permutation); ++i) {
    if (permutation[i] != i)
      permutation = then_swap(permutation, swaps.emplace_back(i, permutation[i]));
  }
  std::ranges::reverse(swaps);
  return swaps;
}

Group::Group(const std::string& name) {
  const char kind = name.empty() ? ' ' : name.front();
  const int64_t largest = kind == 'Z' ? 1024 : 7;
  int64_t degree = 0;
  const char* const end = name.data() + name.size();
  if ((kind != 'S' && kind != 'A' && kind != 'Z') ||
      std::from_chars(name.data() + 1, end, degree).ptr != end || degree < 2 || degree > largest) {
    reject("unknown group '{}': use S2 to S7, A2 to A7, or Z2 to Z1024", name);
  }
  Permutation next = identity_on(degree);
  for (bool has_more = true; has_more;) {
    if (kind != 'A' || swaps_of(next).size() % 2 == 0) {
      numbers_[next] = order();
      elements_.push_back(next);
    }
    if (kind == 'Z') std::ranges::rotate(next, next.begin() + 1);
    has_more = kind == 'Z' ? order() < degree : std::ranges::next_permutation(next).found;
  }
}

Integers Group::running_products(const Integers& word) const {
  Integers products;
  Permutation product = element(0);
  for (const int64_t symbol : word) {
    product = compose(element(symbol), product);
    products.push_back(number_of(product));
  }
  return products;
}

}  // namespace assay::delta
