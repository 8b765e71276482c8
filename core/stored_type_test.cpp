#include "assay/core/stored_type.h"

#include <cmath>

#include "assay/core/testing.h"

namespace assay {
namespace {

double value_of(std::string_view name, uint64_t bits) {
  const StoredType& type = stored_type(name);
  Tensor tensor(type.dtype, {});
  type.widen(std::as_bytes(std::span(&bits, 1)).first(type.size), tensor);
  return tensor.get(0);
}

TEST(StoredType, WidensTheEndsOfEachRangeExactly) {
  EXPECT_EQ(value_of("F8_E4M3", 0xfe), -448);
  EXPECT_EQ(value_of("F8_E4M3", 0x01), 0x1p-9);
  EXPECT_TRUE(std::isnan(value_of("F8_E4M3", 0x7f)));
  EXPECT_EQ(value_of("F8_E5M2", 0x7b), 57344);
  EXPECT_EQ(value_of("F8_E5M2", 0x01), 0x1p-16);
  EXPECT_EQ(value_of("F8_E5M2", 0xfc), -INFINITY);
  EXPECT_EQ(value_of("F8_E4M3FNUZ", 0x7f), 240);
  EXPECT_TRUE(std::isnan(value_of("F8_E5M2FNUZ", 0x80)));
  EXPECT_EQ(value_of("F8_E8M0", 0x00), 0x1p-127);
  EXPECT_EQ(value_of("U16", 0xffff), 65535);
  EXPECT_EQ(value_of("U32", 0xffffffff), 4294967295);
  EXPECT_REJECTED(value_of("U64", uint64_t{1} << 63), "does not fit int64");
}

}  // namespace
}  // namespace assay
