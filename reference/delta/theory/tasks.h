// State-tracking tasks and their scores. The same seed gives the same data on every machine.
// These throw InputError.
#pragma once

#include <string>
#include <vector>

#include "assay/core/random.h"
#include "assay/core/settings.h"
#include "assay/core/tensor.h"

namespace assay::delta {

// Both are int64, with a row for each example.
struct Examples {
  Tensor tokens;
  Tensor answers;
};

struct ExampleSizes {
  int64_t count;
  int64_t length;
  uint64_t seed = 0;
};

Integers random_word(Random random, int64_t symbols, int64_t length);

// Tokens are a Group's elements, and each has an answer: the product so far. Parity is "Z2".
Examples word_problems(const std::string& group, const ExampleSizes& sizes);

// The tokens past the digits 0 to modulus − 1, as modulus + this.
enum class Sign : uint8_t { plus, minus, times, open, close };

// Expressions modulo `modulus`, with one answer each. `times` binds tighter than plus and minus.
// Without brackets the length must be odd. With them, a digit may have a minus of its own.
Examples modular_arithmetic(int64_t modulus, bool with_brackets, const ExampleSizes& sizes);

// The share of examples that are right at each position. Both are [examples, positions].
std::vector<double> accuracy_by_position(const Tensor& predictions, const Tensor& answers);
// 0 for a guess among so many classes, and 1 for no mistake.
double scaled_accuracy(double accuracy, int64_t classes);

}  // namespace assay::delta
