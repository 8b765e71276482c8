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
  Budgets budgets(truth, output_type, {{0, kRows, kColumns, kColumns}}, 1);
  budgets.add_model(model);
  return budgets;
}

// Ones, but for one row.
Tensor ones_with_row(int64_t row, double value, double rest = 1) {
  return matrix([=](int64_t i, int64_t) { return i == row ? value : rest; });
}

TEST(Budgets, FailAboveEightTimesTheModelsError) {
  const Budgets budgets = budgets_of(constant(1), constant(1.001));
  EXPECT_FALSE(budgets.score(ones_with_row(50, 1.0079)).first_failure);
  const Budgets::Score score = budgets.score(ones_with_row(50, 1.0081));
  EXPECT_EQ(score.first_failure, 50 * kColumns);
  EXPECT_NEAR(score.worst, 8.1, 1e-9);
  EXPECT_NEAR(score.relative_error, 0.00081, 1e-12);
}

TEST(Budgets, SeeAColumnThatEveryRowWouldHide) {
  const Tensor result = matrix([](int64_t, int64_t j) { return j == 5 ? 1.02 : 1; });
  EXPECT_NEAR(budgets_of(constant(1), constant(1.001)).score(result).worst, 20, 1e-9);
}

TEST(Budgets, ReachSixteenRows) {
  const Budgets budgets = budgets_of(constant(1), ones_with_row(50, 1.001));
  EXPECT_FALSE(budgets.score(ones_with_row(66, 1.001)).first_failure);
  EXPECT_TRUE(budgets.score(ones_with_row(67, 1.001)).first_failure);
}

TEST(Budgets, ScaleALargerNeighboursErrorDown) {
  const Budgets budgets = budgets_of(ones_with_row(50, 0.01), ones_with_row(50, 0.01, 1.001));
  EXPECT_NEAR(budgets.score(ones_with_row(50, 0.011)).worst, 100, 1e-6);
}

TEST(Budgets, AreAtLeastHalfTheRoundoffAndTheUnderflowLevel) {
  EXPECT_EQ(budgets_of(constant(1), constant(1), DType::bf16).score(constant(1 + 0x1p-8)).worst, 2);
  EXPECT_EQ(budgets_of(constant(0), constant(0), DType::fp16).score(constant(0x1p-24)).worst, 2);
}

TEST(Budgets, FailWhatIsNotFinite) {
  const Budgets budgets = budgets_of(constant(1), constant(1.001));
  EXPECT_TRUE(budgets.score(ones_with_row(3, NAN)).first_failure);
  EXPECT_TRUE(budgets.score(ones_with_row(3, INFINITY)).first_failure);
}

TEST(Budgets, ExcuseOnlyTheElementsWhereTheTruthOrAModelIsNotFinite) {
  const auto with_one = [](double value, double rest) {
    return matrix([=](int64_t i, int64_t j) { return i == 3 && j == 5 ? value : rest; });
  };
  for (const Budgets& budgets : {budgets_of(with_one(NAN, 1), with_one(NAN, 1.001)),
                                 budgets_of(constant(1), with_one(INFINITY, 1.001))}) {
    EXPECT_FALSE(budgets.score(with_one(NAN, 1)).first_failure);
    EXPECT_FALSE(budgets.score(with_one(7, 1)).first_failure);
    EXPECT_EQ(budgets.score(ones_with_row(3, 1.1)).first_failure, 3 * kColumns);
    EXPECT_EQ(budgets.score(ones_with_row(4, 1.1)).first_failure, 4 * kColumns);
  }
}

TEST(Budgets, AreInconclusiveWhereZerosWouldBeWithinTheLimit) {
  EXPECT_FALSE(budgets_of(constant(1), constant(1.12)).score(constant(1)).first_inconclusive);
  EXPECT_TRUE(budgets_of(constant(1), constant(1.13)).score(constant(1)).first_inconclusive);
  // The first rows tell zeros from the truth, and the block as a whole does not.
  const Tensor drifting = matrix([](int64_t i, int64_t) { return i < 40 ? 1.001 : 1.3; });
  EXPECT_TRUE(budgets_of(constant(1), drifting).score(constant(1)).first_inconclusive);
}

TEST(Budgets, CallNoResultOkThatMissesHalfOfTheTruth) {
  const Budgets::Score score = budgets_of(constant(1), constant(1.1)).score(constant(1.73));
  EXPECT_FALSE(score.first_failure);
  EXPECT_FALSE(score.any_conclusive);
}

TEST(Budgets, JudgeEachBlockAlone) {
  constexpr int64_t kHalf = kRows / 2;
  Budgets budgets(constant(1), DType::fp32,
                  {{0, kHalf, kColumns, kColumns}, {kHalf * kColumns, kHalf, kColumns, kColumns}},
                  1);
  budgets.add_model(matrix([](int64_t i, int64_t) { return i < kHalf ? 1.001 : 2; }));
  const Budgets::Score score = budgets.score(ones_with_row(70, 100));
  EXPECT_FALSE(score.first_failure);
  EXPECT_TRUE(score.any_conclusive);
  EXPECT_EQ(score.first_inconclusive, kHalf * kColumns);
  EXPECT_EQ(budgets.score(ones_with_row(70, NAN)).first_failure, 70 * kColumns);
}

TEST(Budgets, JudgeATruthOfZerosByTheModelsError) {
  const Budgets budgets = budgets_of(constant(0), constant(1e-7));
  EXPECT_FALSE(budgets.score(constant(7e-7)).first_failure);
  EXPECT_FALSE(budgets.score(constant(0)).first_inconclusive);
  EXPECT_TRUE(budgets.score(constant(1e-5)).first_failure);
}

}  // namespace
}  // namespace assay
