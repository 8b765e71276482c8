#include "assay/bench/statistics.h"

#include <gmock/gmock.h>

#include "assay/core/median.h"

namespace assay::bench {
namespace {

TEST(Statistics, MedianOfOddAndEvenCounts) {
  EXPECT_EQ(median_of<double>({9, 1, 2}), 2);
  EXPECT_EQ(median_of<double>({9, 1, 2, 4}), 3);
}

// All 25 pairs are slower: z = (25 − 12.5 − 0.5) / √(25 · 11 / 12) = 2.507.
TEST(Statistics, MannWhitneyByHand) {
  EXPECT_NEAR(chance_of_no_slowdown({1, 2, 3, 4, 5}, {6, 7, 8, 9, 10}), 0.00609, 1e-5);
  EXPECT_GT(chance_of_no_slowdown({6, 7, 8, 9, 10}, {1, 2, 3, 4, 5}), 0.99);
  EXPECT_EQ(chance_of_no_slowdown({1, 1}, {1, 1}), 1);
}

TEST(Statistics, HolmByHand) {
  EXPECT_THAT(corrected_for_count({0.04, 0.01, 0.03, 0.9}),
              testing::Pointwise(testing::DoubleEq(), {0.09, 0.04, 0.09, 0.9}));
}

}  // namespace
}  // namespace assay::bench
