#include "assay/gpu/hopper/swizzle.h"

#include <gtest/gtest.h>

#include <array>
#include <set>

#include "assay/gpu/hopper/tensor_map.h"

namespace assay::gpu::hopper {
namespace {

TEST(Swizzle, SpreadsAColumnOfPiecesOverAllBanksAndStaysInTheRow) {
  for (int piece = 0; piece < kPiecesPerRow; ++piece) {
    std::set<int> banks;
    for (int row = 8; row < 16; ++row) {
      EXPECT_EQ(swizzled_offset(row, piece) / kRowBytes, row);
      banks.insert(swizzled_offset(row, piece) % kRowBytes);
    }
    EXPECT_EQ(banks.size(), 8U);
  }
}

TEST(Swizzle, DescriptorHoldsAddressStrideAndMode) {
  EXPECT_EQ(operand_descriptor(0x8400), 0x4000'0040'0000'0840U);
}

TEST(TensorMap, NeedsAlignedContiguousRows) {
  alignas(16) static const std::array<char, 16> data{};
  const auto can = [](size_t skipped, std::array<int64_t, 3> strides, int64_t heads = 2) {
    return can_map({&data[skipped], strides.data(), 10, heads, 64});
  };
  EXPECT_TRUE(can(0, {128, 64, 1}));
  EXPECT_TRUE(can(0, {64, 640, 1}));
  EXPECT_TRUE(can(0, {64, 3, 1}, 1));
  EXPECT_FALSE(can(2, {128, 64, 1}));
  EXPECT_FALSE(can(0, {132, 64, 1}));
  EXPECT_FALSE(can(0, {256, 128, 2}));
  EXPECT_FALSE(can(0, {64, 0, 1}));
}

}  // namespace
}  // namespace assay::gpu::hopper
