#include "assay/reference/delta/theory/tasks.h"

#include "assay/core/error.h"
#include "assay/core/parallel.h"
#include "assay/core/size_limits.h"
#include "assay/reference/delta/theory/group.h"

namespace assay::delta {
namespace {

Examples blank_examples(const ExampleSizes& sizes, const Shape& answer_shape) {
  if (sizes.count < 1 || sizes.length < 1) {
    reject("count and length must be positive, not {} and {}", sizes.count, sizes.length);
  }
  require_memory("the examples",
                 16 * static_cast<double>(sizes.count) * static_cast<double>(sizes.length),
                 case_memory_limit());
  return {Tensor(DType::int64, {sizes.count, sizes.length}), Tensor(DType::int64, answer_shape)};
}

void write_row(Tensor& tensor, int64_t row, const Integers& values) {
  tensor.write(row * std::ssize(values), std::vector<double>(values.begin(), values.end()));
}

// Writes random expressions of a given length, and returns their values.
class ExpressionWriter {
 public:
  ExpressionWriter(int64_t modulus, Integers& tokens) : modulus_(modulus), tokens_(tokens) {}

  int64_t flat(Random random, int64_t length) {
    int64_t sum = 0;
    int64_t term = digit(random[0]);
    for (int64_t at = 1; at < length; at += 2) {
      const Sign sign = any_sign(random[at]);
      const int64_t next = digit(random[at + 1]);
      if (sign != Sign::times) sum = combine(sum, Sign::plus, term);
      term = combine(sign == Sign::times ? term : 0, sign, next);
    }
    return combine(sum, Sign::plus, term);
  }

  // x, −x, (x), (−x), or (a ∘ b).
  int64_t nested(Random random, int64_t length) {  // NOLINT(misc-no-recursion): as the grammar is.
    if (length == 1) return digit(random);
    if (length == 2) {
      write(Sign::minus);
      return combine(0, Sign::minus, digit(random));
    }
    write(Sign::open);
    int64_t value = 0;
    if (length < 5) {
      value = nested(random["inner"], length - 2);
    } else {
      const int64_t left_length = 1 + random["split"].below(length - 4);
      const int64_t left = nested(random["left"], left_length);
      const Sign sign = any_sign(random["sign"]);
      value = combine(left, sign, nested(random["right"], length - 3 - left_length));
    }
    write(Sign::close);
    return value;
  }

 private:
  void write(Sign sign) { tokens_.push_back(modulus_ + static_cast<int64_t>(sign)); }
  int64_t digit(Random random) { return tokens_.emplace_back(random.below(modulus_)); }
  Sign any_sign(Random random) {
    const auto sign = static_cast<Sign>(random.below(3));
    write(sign);
    return sign;
  }
  int64_t combine(int64_t a, Sign sign, int64_t b) const {
    if (sign == Sign::times) return a * b % modulus_;
    return (a + (sign == Sign::plus ? b : modulus_ - b)) % modulus_;
  }

  int64_t modulus_;
  Integers& tokens_;
};

}  // namespace

Integers random_word(Random random, int64_t symbols, int64_t length) {
  Integers word(length);
  for (int64_t t = 0; t < length; ++t) word[t] = random[t].below(symbols);
  return word;
}

Examples word_problems(const std::string& group, const ExampleSizes& sizes) {
  const Group table(group);
  Examples examples = blank_examples(sizes, {sizes.count, sizes.length});
  parallel_for(sizes.count, [&](int64_t row) {
    const Integers word = random_word(Random(sizes.seed)[row], table.order(), sizes.length);
    write_row(examples.tokens, row, word);
    write_row(examples.answers, row, table.running_products(word));
  });
  return examples;
}

Examples modular_arithmetic(int64_t modulus, bool with_brackets, const ExampleSizes& sizes) {
  if (modulus < 2 || modulus > INT32_MAX)
    reject("the modulus must be from 2 to 2^31, not {}", modulus);
  Examples examples = blank_examples(sizes, {sizes.count});
  if (!with_brackets && sizes.length % 2 == 0) {
    reject("an expression without brackets has an odd length, not {}", sizes.length);
  }
  parallel_for(sizes.count, [&](int64_t row) {
    Integers tokens;
    ExpressionWriter writer(modulus, tokens);
    const Random random = Random(sizes.seed)[row];
    write_row(
        examples.answers, row,
        {with_brackets ? writer.nested(random, sizes.length) : writer.flat(random, sizes.length)});
    write_row(examples.tokens, row, tokens);
  });
  return examples;
}

std::vector<double> accuracy_by_position(const Tensor& predictions, const Tensor& answers) {
  if (answers.shape().size() != 2 || answers.size() == 0 ||
      predictions.shape() != answers.shape()) {
    reject("predictions and answers have shapes {} and {}, but must both be [examples, positions]",
           to_string(predictions.shape()), to_string(answers.shape()));
  }
  std::vector<double> shares(answers.extent(1));
  for (int64_t i = 0; i < answers.size(); ++i) {
    shares[i % answers.extent(1)] += predictions.get(i) == answers.get(i) ? 1 : 0;
  }
  for (double& share : shares) share /= static_cast<double>(answers.extent(0));
  return shares;
}

double scaled_accuracy(double accuracy, int64_t classes) {
  if (classes < 2) reject("there must be at least 2 classes, not {}", classes);
  const double chance = 1 / static_cast<double>(classes);
  return (accuracy - chance) / (1 - chance);
}

}  // namespace assay::delta
