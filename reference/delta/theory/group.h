// Small groups of permutations, by their elements' numbers.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "assay/core/settings.h"

namespace assay::delta {

// Takes i to element i.
using Permutation = Integers;
using Swap = std::pair<int64_t, int64_t>;

Permutation identity_on(int64_t degree);
Permutation compose(const Permutation& later, const Permutation& earlier);
// At most degree − 1 of them, in the order in which they act.
std::vector<Swap> swaps_of(Permutation permutation);
// The same permutation, and then the swap.
Permutation then_swap(Permutation permutation, Swap swap);

// Elements are numbered in lexicographic order, so 0 is the identity.
class Group {
 public:
  // "S3", "A5" or "Z7": symmetric, alternating or cyclic. Throws InputError.
  explicit Group(const std::string& name);

  int64_t order() const { return std::ssize(elements_); }
  int64_t degree() const { return std::ssize(elements_.front()); }
  const Permutation& element(int64_t number) const { return elements_.at(number); }
  int64_t number_of(const Permutation& permutation) const { return numbers_.at(permutation); }
  // The word problem's answers: y_t = x_t ⋯ x_1.
  Integers running_products(const Integers& word) const;

 private:
  std::vector<Permutation> elements_;
  std::map<Permutation, int64_t> numbers_;
};

}  // namespace assay::delta
