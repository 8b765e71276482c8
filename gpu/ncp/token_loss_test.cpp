// What the C++ interface offers beyond the operations.
#include "assay/gpu/ncp/token_loss.h"

#include <gmock/gmock.h>

#include <cmath>
#include <span>

#include "assay/core/random.h"
#include "assay/gpu/testing.h"

namespace assay::gpu::ncp {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

constexpr int64_t kTokens = 21;
constexpr int64_t kVocabulary = 37;
constexpr int64_t kWidth = 16;

class NcpTokenLoss : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped()) memory = std::make_unique<DeviceTensors>();
  }

  // Row p is scored on label p, and every label is `label`.
  template <class Call>
  Call begin(double label) {
    Call a;
    a.type = FloatType::fp32;
    a.tokens = kTokens;
    a.vocabulary = kVocabulary;
    a.ahead = 0;
    a.labels = {static_cast<int64_t*>(memory->upload(Tensor(DType::int64, {1}, {label}))), {0}};
    a.loss = numbers(1);
    a.d_loss = static_cast<float*>(memory->upload(Tensor(DType::fp32, {1}, {1})));
    return a;
  }

  float* numbers(int64_t count) {
    std::vector<double> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = Random(count)[i].normal();
    return static_cast<float*>(memory->upload(Tensor(DType::fp32, {count}, values)));
  }

  template <class Call>
  void run(Call a) {
    a.workspace_size = workspace_bytes(a);
    a.workspace = memory->upload(Tensor(DType::uint8, {static_cast<int64_t>(a.workspace_size)}));
    ASSERT_EQ(launch(a, nullptr), cudaSuccess);
  }

  std::vector<double> read(const void* data, int64_t count) {
    return memory->download(data, DType::fp32, count);
  }

  CrossEntropy cross_entropy(double label) {
    auto a = begin<CrossEntropy>(label);
    a.logits = {numbers(kTokens * kVocabulary), {kVocabulary, 1}};
    a.d_logits = {numbers(kTokens * kVocabulary), {kVocabulary, 1}};
    return a;
  }

  std::unique_ptr<DeviceTensors> memory;
};

TEST_F(NcpTokenLoss, ALabelOutsideTheVocabularyGivesNaN) {
  for (const double label : {-1.0, double{kVocabulary}, 0x1p32}) {
    const CrossEntropy a = cross_entropy(label);
    run(a);
    EXPECT_TRUE(std::isnan(read(a.loss, 1)[0])) << label;
  }
}

TEST_F(NcpTokenLoss, TheGradientMayReplaceTheLogits) {
  const CrossEntropy apart = cross_entropy(5);
  CrossEntropy in_place = cross_entropy(5);
  in_place.logits.data = in_place.d_logits.data;
  run(apart);
  run(in_place);
  EXPECT_EQ(read(in_place.d_logits.data, kTokens * kVocabulary),
            read(apart.d_logits.data, kTokens * kVocabulary));
}

// Several blocks share each row, and there are more rows than run at once. The labels fall in every
// block's stretch, and on both edges of rows that are not aligned.
TEST_F(NcpTokenLoss, LongRowsGetTheirGradientInPlace) {
  constexpr int64_t kRows = 80;
  constexpr int64_t kLong = 100'279;
  constexpr double kIgnored = -100;
  std::vector<double> labels{0, 0, 0, kLong - 1, kLong - 1, kLong - 1, kIgnored};
  while (labels.size() < kRows - 1)
    labels.push_back(1393.0 * static_cast<double>(labels.size() - 7));
  labels.push_back(kIgnored);
  auto a = begin<CrossEntropy>(0);
  a.tokens = kRows;
  a.vocabulary = kLong;
  a.labels = {static_cast<int64_t*>(memory->upload(Tensor(DType::int64, {kRows}, labels))), {1}};
  a.d_logits = {numbers(kRows * kLong), {kLong, 1}};
  a.logits = {a.d_logits.data, {kLong, 1}};
  const std::vector<double> logits = read(a.logits.data, kRows * kLong);
  run(a);

  const std::vector<double> found = read(a.d_logits.data, kRows * kLong);
  for (int64_t row = 0; row < kRows; ++row) {
    const std::span own(&logits[row * kLong], kLong);
    double total = 0;
    for (const double logit : own) total += std::exp(logit);
    int64_t wrong = 0;
    for (int64_t column = 0; column < kLong; ++column) {
      const double hit = static_cast<double>(column) == labels[row] ? 1 : 0;
      const double gradient =
          labels[row] == kIgnored ? 0 : (std::exp(own[column]) / total - hit) / (kRows - 2);
      if (!(std::abs(found[row * kLong + column] - gradient) <= 1e-5 * std::abs(gradient))) ++wrong;
    }
    EXPECT_EQ(wrong, 0) << "in row " << row;
  }
}

TEST_F(NcpTokenLoss, TheHeadInBatchesEqualsOneBatch) {
  const auto results = [&](size_t logits_bytes) {
    auto a = begin<HeadLoss>(kVocabulary - 2);
    a.width = kWidth;
    a.hidden = {numbers(kTokens * kWidth), {kWidth, 1}};
    a.d_hidden = {numbers(kTokens * kWidth), {kWidth, 1}};
    a.weight = {numbers(kVocabulary * kWidth), {kWidth, 1}};
    a.d_weight = {numbers(kVocabulary * kWidth), {kWidth, 1}};
    a.logits_bytes = logits_bytes;
    run(a);
    return std::vector{read(a.loss, 1), read(a.d_hidden.data, kTokens * kWidth),
                       read(a.d_weight.data, kVocabulary * kWidth)};
  };
  const auto whole = results(1 << 20);
  for (const size_t logits_bytes : {0, 4000}) {
    const auto batched = results(logits_bytes);
    for (size_t i = 0; i < whole.size(); ++i)
      EXPECT_THAT(batched[i], Pointwise(DoubleNear(1e-5), whole[i])) << logits_bytes;
  }
}

}  // namespace
}  // namespace assay::gpu::ncp
