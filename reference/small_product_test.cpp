#include "assay/reference/small_product.h"

#include <gmock/gmock.h>

#include <vector>

#include "assay/core/random.h"

namespace assay {
namespace {

std::vector<double> drawn(int64_t count, const char* name) {
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = Random(0)[name][i].normal();
  return values;
}

TEST(SmallProduct, AddsToEveryElementWithTheSameBitsOnAnyVectors) {
  for (int64_t columns = 0; columns <= 80; ++columns) {
    const int64_t rows = columns % 11;
    const int64_t terms = columns % 7 * 3;
    const auto a = drawn(rows * terms, "a");
    const auto b = drawn(terms * columns, "b");
    auto expected = drawn(rows * columns, "c");
    auto narrow = expected;
    auto wide = expected;
    for (int64_t place = 0; place < rows * columns; ++place) {
      for (int64_t k = 0; k < terms; ++k)
        expected[place] += a[place / columns * terms + k] * b[k * columns + place % columns];
    }
    add_small_product({a.data(), b.data(), narrow.data(), rows, terms, columns}, false);
    add_small_product({a.data(), b.data(), wide.data(), rows, terms, columns});
    EXPECT_THAT(narrow, testing::Pointwise(testing::DoubleNear(1e-13), expected)) << columns;
    EXPECT_EQ(narrow, wide) << columns;
  }
}

}  // namespace
}  // namespace assay
