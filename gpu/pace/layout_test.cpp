#include "assay/gpu/pace/layout.h"

#include <gmock/gmock.h>

#include "assay/reference/pace/layout.h"

namespace assay::gpu {
namespace {

using testing::HasSubstr;

TEST(PaceLayout, IsTheReferences) {
  const PaceSizes sizes{
      .key_heads = 2, .value_heads = 6, .wide_heads = 1, .key_dim = 128, .value_dim = 96};
  for (int period = 1; period <= pace::kLongestPeriod; ++period) {
    const PaceFormat format{.group = 32 << period % 3, .grid = static_cast<PaceGrid>(period % 2)};
    const PaceBuffer buffer{4 << period / 2 % 3, 4 << period / 5 % 3, period};
    const assay::pace::SlotLayout expected(
        {.states = {.shape = {sizes.key_dim, sizes.value_dim},
                    .heads = sizes.value_heads,
                    .quantizer = {.group = format.group,
                                  .grid = static_cast<assay::pace::Grid>(format.grid)},
                    .wide_heads = {false, false, true, false, false, false}},
         .key_heads = sizes.key_heads,
         .key_bits = buffer.key_bits,
         .value_bits = buffer.value_bits,
         .period = period});
    ASSERT_EQ(slot_bytes(format, buffer, sizes), expected.bytes);
    const pace::SlotLayout found({format, buffer, {.bytes = expected.bytes}}, sizes);
    EXPECT_EQ(found.values.first + 5 * found.values.bytes + found.values.codes,
              expected.value_heads[5].values.codes);
    EXPECT_EQ(found.values.first + found.values.scales, expected.value_heads[0].values.scales);
    EXPECT_EQ(found.keys.first + found.keys.bytes + found.keys.codes, expected.keys[1].codes);
  }
}

TEST(PaceLayout, RefusesAPoolThatDoesNotFit) {
  const PaceSizes sizes{.key_heads = 1, .value_heads = 2, .key_dim = 128, .value_dim = 128};
  const int slot = 0;
  PacePool pool;
  pool.slots = &slot;
  pool.pool.bytes = slot_bytes(pool.format, pool.buffer, sizes) + 16;
  EXPECT_THAT(pace::why_not_pool(pool, sizes), HasSubstr("size of a packed row does not fit"));
  pool.format.group = 48;
  EXPECT_THAT(pace::why_not_pool(pool, sizes), HasSubstr("does not divide the axis"));
  pool.buffer.period = 33;
  EXPECT_THAT(pace::why_not_pool(pool, sizes), HasSubstr("periods from 1 to 32"));
}

}  // namespace
}  // namespace assay::gpu
