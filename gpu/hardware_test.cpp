#include "assay/gpu/hardware.h"

#include <gmock/gmock.h>

namespace assay::gpu {
namespace {

// The runtime takes a missing driver for one that is too old, so this runs where there is no GPU.
TEST(Hardware, AnOldDriverIsNotBlamedOnTheGpu) {
  int device = 0;
  if (cudaGetDevice(&device) != cudaErrorInsufficientDriver) GTEST_SKIP() << "the driver works";
  EXPECT_THAT(why_not_portable(), testing::HasSubstr("driver version is insufficient"));
}

}  // namespace
}  // namespace assay::gpu
