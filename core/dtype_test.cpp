#include "assay/core/dtype.h"

#include "assay/core/testing.h"

namespace assay {
namespace {

double decode(DType dtype, uint16_t bits) {
  double value = 0;
  load_elements(dtype, &bits, 1, &value);
  return value;
}

uint16_t encode(DType dtype, double value) {
  uint16_t bits = 0;
  store_elements(dtype, &value, 1, &bits);
  return bits;
}

TEST(DType, DecodesKnownBits) {
  EXPECT_EQ(decode(DType::bf16, 0x3fc0), 1.5);
  EXPECT_EQ(decode(DType::fp16, 0xc100), -2.5);
  EXPECT_EQ(decode(DType::fp16, 0x0001), 0x1p-24);
  EXPECT_EQ(decode(DType::fp16, 0x7bff), 65504);
  EXPECT_TRUE(std::isnan(decode(DType::fp16, 0xffff)));
  EXPECT_TRUE(std::isnan(decode(DType::bf16, 0xffff)));
}

// Just off a tie is where rounding through fp32 first would go wrong.
TEST(DType, RoundsOnceToNearestEvenBetweenEveryPairOfNeighbours) {
  for (const DType dtype : {DType::bf16, DType::fp16}) {
    for (uint16_t bits = 0; std::isfinite(decode(dtype, bits + 1)); ++bits) {
      const double tie = (decode(dtype, bits) + decode(dtype, bits + 1)) / 2;
      ASSERT_EQ(encode(dtype, decode(dtype, bits)), bits);
      ASSERT_EQ(encode(dtype, tie), bits + bits % 2);
      ASSERT_EQ(encode(dtype, std::nextafter(tie, 0)), bits);
      ASSERT_EQ(encode(dtype, std::nextafter(tie, INFINITY)), bits + 1);
    }
  }
}

TEST(DType, OverflowsToInfinity) {
  EXPECT_EQ(round_to_fp16(65519), 65504);
  EXPECT_EQ(round_to_fp16(-65520), -INFINITY);
  EXPECT_EQ(decode(DType::bf16, encode(DType::bf16, 1e300)), INFINITY);
}

TEST(DType, NamesAnUnknownType) { EXPECT_REJECTED(parse_dtype("fp8"), "fp8"); }

}  // namespace
}  // namespace assay
