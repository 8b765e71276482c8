#include "assay/reference/precision.h"

#include <set>
#include <vector>

#include "assay/core/testing.h"

namespace assay {
namespace {

float as_operand(PrecisionClass level, DType type, int model, float value) {
  Rounding(level, type, model).matrix_operand({&value, 1});
  return value;
}

TEST(Rounding, EachClassKeepsItsNumberOfBits) {
  const auto largest_error = [](PrecisionClass level, DType type) {
    double largest = 0;
    for (int i = 0; i < 4000; ++i) {
      const float x = 1 + static_cast<float>(i) / 3989;
      largest = std::max<double>(largest, std::abs(as_operand(level, type, i % 16, x) / x - 1));
    }
    return std::round(std::log2(largest));
  };
  EXPECT_EQ(largest_error(PrecisionClass::fp32, DType::bf16), -INFINITY);
  EXPECT_EQ(largest_error(PrecisionClass::split, DType::bf16), -17);
  EXPECT_EQ(largest_error(PrecisionClass::tensor_core, DType::bf16), -8);
  EXPECT_EQ(largest_error(PrecisionClass::tensor_core, DType::fp16), -11);
  EXPECT_EQ(largest_error(PrecisionClass::tensor_core, DType::fp32), -11);
}

TEST(Rounding, ModelsDifferButLeaveExactValuesAlone) {
  std::set<float> thirds;
  for (int model = 0; model < 16; ++model) {
    thirds.insert(as_operand(PrecisionClass::tensor_core, DType::bf16, model, 1.0F / 3));
    EXPECT_EQ(as_operand(PrecisionClass::tensor_core, DType::bf16, model, 255), 255);
    EXPECT_EQ(Rounding(PrecisionClass::fp32, DType::bf16, model).exp(0), 1);
  }
  EXPECT_EQ(thirds.size(), 16U);
}

TEST(PrecisionClass, ListsTheChoicesForAnUnknownName) {
  EXPECT_REJECTED(parse_precision_class("bf16"), "fp32, split, tensor-core or narrow-state");
}

}  // namespace
}  // namespace assay
