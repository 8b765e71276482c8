#include "assay/gpu/delta/prefill.h"

#include <gmock/gmock.h>

#include "assay/gpu/testing.h"

namespace assay::gpu {
namespace {

using testing::HasSubstr;

constexpr int kHeadSize = 64;
constexpr int kTokens = 100;

// One head of constants.
class Problem : public DeviceTensors {
 public:
  Problem() {
    const auto rows = [&](double value) {
      return upload(Tensor(DType::bf16, {kTokens, kHeadSize},
                           std::vector(size_t{kTokens} * kHeadSize, value)));
    };
    arguments.tokens = kTokens;
    arguments.key_heads = arguments.value_heads = 1;
    arguments.key_dim = arguments.value_dim = kHeadSize;
    arguments.scale = 1;
    arguments.q = arguments.k = {rows(0.125), {kHeadSize, kHeadSize, 1}};
    arguments.v = {rows(3), {kHeadSize, kHeadSize, 1}};
    arguments.o = {rows(0), {kHeadSize, kHeadSize, 1}};
    arguments.beta = {upload(Tensor(DType::fp32, {1}, {1})), {0, 0}};
  }

  DeltaPrefill arguments;
};

// With β = 1 a unit key recalls exactly the value that it wrote.
TEST_F(HopperTest, ClampsOffsetsAndNeedsNoState) {
  for (const DeltaKernel kernel : {DeltaKernel::portable, DeltaKernel::hopper}) {
    Problem problem;
    problem.arguments.sequences = 2;
    problem.arguments.cu_seqlens = problem.upload(Tensor(DType::int32, {3}, {-7, 30, 1e9}));
    ASSERT_EQ(launch(problem.arguments, nullptr, kernel), cudaSuccess);
    EXPECT_THAT(
        problem.download(problem.arguments.o.data, DType::bf16, int64_t{kTokens} * kHeadSize),
        testing::Each(3));
  }
}

TEST_F(HopperTest, UpdatesAStateInPlace) {
  for (const DeltaKernel kernel : {DeltaKernel::portable, DeltaKernel::hopper}) {
    Problem problem;
    constexpr int64_t kCount = int64_t{kHeadSize} * kHeadSize;
    auto* state = static_cast<float*>(
        problem.upload(Tensor(DType::fp32, {kCount}, std::vector(kCount, 1.0))));
    problem.arguments.initial_state = {state, {0, 0, kHeadSize, 1}};
    problem.arguments.final_state = {state, {0, 0, kHeadSize, 1}};
    ASSERT_EQ(launch(problem.arguments, nullptr, kernel), cudaSuccess);
    EXPECT_THAT(problem.download(state, DType::fp32, kCount), testing::Each(3.0 / 8));
  }
}

TEST_F(HopperTest, SaysWhatItCannotRun) {
  Problem problem;
  DeltaPrefill& a = problem.arguments;
  a.key_dim = 48;
  EXPECT_THAT(why_unsupported(a, DeltaKernel::hopper), HasSubstr("K of 64, 128 or 256"));
  EXPECT_EQ(launch(a, nullptr, DeltaKernel::hopper), cudaErrorInvalidValue);
  EXPECT_EQ(launch(a, nullptr), cudaSuccess);
  a.key_dim = 257;
  EXPECT_THAT(why_unsupported(a), HasSubstr("from 1 to 256"));
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
}

}  // namespace
}  // namespace assay::gpu
