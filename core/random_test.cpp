#include "assay/core/random.h"

#include <gtest/gtest.h>

#include <cmath>

namespace assay {
namespace {

TEST(Random, IsTheFinaliserOfSplitMix64) {
  // The generator's first output from seed 0.
  EXPECT_EQ(Random(0)[0].bits(), 0xe220a8397b1dcdaf);
}

TEST(Random, DependsOnTheOrderOfCoordinates) {
  EXPECT_NE(Random(1)[2][3].bits(), Random(1)[3][2].bits());
  EXPECT_NE(Random(1)["ab"].bits(), Random(1)["ba"].bits());
}

TEST(Random, NormalHasMeanZeroAndVarianceOne) {
  constexpr int kCount = 100000;
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < kCount; ++i) {
    const double x = Random(7)[i].normal();
    sum += x;
    squares += x * x;
  }
  EXPECT_NEAR(sum / kCount, 0, 0.015);
  EXPECT_NEAR(squares / kCount, 1, 0.02);
}

TEST(Portable, AgreesWithTheLibrary) {
  for (int i = -300; i <= 300; i += 7) {
    const double x = i / 9.0;
    EXPECT_NEAR(portable::exp(x) / std::exp(x), 1, 1e-13);
    EXPECT_NEAR(portable::log(std::exp(x)), x, 1e-13);
  }
  EXPECT_EQ(portable::exp(0), 1);
  EXPECT_EQ(portable::exp(-INFINITY), 0);
}

}  // namespace
}  // namespace assay
