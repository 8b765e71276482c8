#include "assay/properties/engine/budget.h"

#include <gtest/gtest.h>

#include <cmath>

namespace assay {
namespace {

constexpr int64_t kRows = 100;
constexpr int64_t kColumns = 64;

template <class Element>
Tensor matrix(Element element) {
  Tensor result(DType::fp64, {kRows, kColumns});
  for (int64_t i = 0; i < result.size(); ++i) result.set(i, element(i / kColumns, i % kColumns));
  return result;
}

Tensor constant(double value) {
  return matrix([=](int64_t, int64_t) { return value; });
}

Budgets budgets_of(const Tensor& truth, const Tensor& model, DType output_type = DType::fp32) {
  Budgets budgets(truth, output_type, {{0, 0, kRows, kColumns, kColumns}}, 1);
  budgets.add_model(model);
  return budgets;
}

// Ones, but for one row.
Tensor ones_with_row(int64_t row, double value, double rest = 1) {
  return matrix([=](int64_t i, int64_t) { return i == row ? value : rest; });
}

TEST(Budgets, FailAboveEightTimesTheModelsError) {
  const Budgets budgets = budgets_of(constant(1), constant(1.001));
  EXPECT_FALSE(budgets.score(ones_with_row(50, 1.0079), {}).first_failure);
  const Budgets::Score score = budgets.score(ones_with_row(50, 1.0081), {});
  EXPECT_EQ(score.first_failure, 50 * kColumns);
  EXPECT_NEAR(score.worst, 8.1, 1e-9);
  EXPECT_NEAR(score.relative_error, 0.00081, 1e-12);
}

TEST(Budgets, SeeAColumnThatEveryRowWouldHide) {
  const Tensor result = matrix([](int64_t, int64_t j) { return j == 5 ? 1.02 : 1; });
  EXPECT_NEAR(budgets_of(constant(1), constant(1.001)).score(result, {}).worst, 20, 1e-9);
}

TEST(Budgets, ReachSixteenRows) {
  const Budgets budgets = budgets_of(constant(1), ones_with_row(50, 1.001));
  EXPECT_FALSE(budgets.score(ones_with_row(66, 1.001), {}).first_failure);
  EXPECT_TRUE(budgets.score(ones_with_row(67, 1.001), {}).first_failure);
}

TEST(Budgets, ScaleALargerNeighboursErrorDown) {
  const Budgets budgets = budgets_of(ones_with_row(50, 0.01), ones_with_row(50, 0.01, 1.001));
  EXPECT_NEAR(budgets.score(ones_with_row(50, 0.011), {}).worst, 100, 1e-6);
}

TEST(Budgets, AreAtLeastHalfTheRoundoffAndTheUnderflowLevel) {
  EXPECT_EQ(budgets_of(constant(1), constant(1), DType::bf16).score(constant(1 + 0x1p-8), {}).worst,
            2);
  EXPECT_EQ(budgets_of(constant(0), constant(0), DType::fp16).score(constant(0x1p-24), {}).worst,
            2);
}

TEST(Budgets, FailWhatIsNotFinite) {
  const Budgets budgets = budgets_of(constant(1), constant(1.001));
  EXPECT_TRUE(budgets.score(ones_with_row(3, NAN), {}).first_failure);
  EXPECT_TRUE(budgets.score(ones_with_row(3, INFINITY), {}).first_failure);
}

TEST(Budgets, CallAGroupInconclusiveWhereAModelIsOffByHalf) {
  for (const double model : {1.4, 1.6}) {
    std::set<int64_t> present;
    std::set<int64_t> inconclusive;
    const Budgets budgets = budgets_of(constant(1), constant(model));
    budgets.classify_groups(present, inconclusive);
    EXPECT_EQ(inconclusive.contains(0), model > 1.5);
    EXPECT_EQ(budgets.score(constant(100), inconclusive).first_failure.has_value(), model < 1.5);
  }
}

}  // namespace
}  // namespace assay
