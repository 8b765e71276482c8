// For tests only.
#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include "assay/core/plugin_library.h"

namespace assay::gpu {

class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = why_no_gpu()) GTEST_SKIP() << "GPU TESTS SKIPPED: " << *reason;
  }
};

class HopperTest : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    int major = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    if (!IsSkipped() && major != 9) GTEST_SKIP() << "GPU TESTS SKIPPED: this is no Hopper GPU";
  }
};

}  // namespace assay::gpu
