// For tests only.
#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include "assay/core/plugin_library.h"
#include "assay/core/tensor.h"

namespace assay::gpu {

// Owns what it has uploaded.
class DeviceTensors {
 public:
  void* upload(const Tensor& tensor) {
    memory_.push_back(device_.allocate(tensor.bytes().size()));
    device_.upload(memory_.back().get(), tensor.bytes());
    return memory_.back().get();
  }

  std::vector<double> download(const void* data, DType dtype, int64_t count) const {
    const Tensor tensor(dtype, {count});
    device_.synchronize();
    device_.download(tensor.bytes(), static_cast<const std::byte*>(data));
    return tensor.values();
  }

 private:
  Device device_ = open_device("cuda");
  std::vector<DeviceMemory> memory_;
};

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
