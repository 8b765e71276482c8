#include "assay/reference/delta/theory/tasks.h"

#include "assay/core/testing.h"
#include "assay/reference/delta/theory/group.h"

namespace assay::delta {
namespace {

using testing::ElementsAre;

TEST(Group, HasItsOrderAndMultipliesFromTheLeft) {
  for (const auto& [name, order] :
       std::map<std::string, int64_t>{{"S3", 6}, {"S4", 24}, {"A5", 60}, {"S5", 120}, {"Z7", 7}}) {
    EXPECT_EQ(Group(name).order(), order);
  }
  // (0 2 1) swaps 1 and 2, and then (1 0 2) swaps 0 and 1: 0 → 1, 1 → 2, 2 → 0.
  const Group s3("S3");
  EXPECT_THAT(s3.element(s3.running_products({1, 2}).back()), ElementsAre(1, 2, 0));
  EXPECT_THAT(Group("Z7").running_products({3, 5, 6}), ElementsAre(3, 1, 0));
  for (const char* name : {"", "S", "S9", "S3x", "Q8", "Z-1"})
    EXPECT_REJECTED(Group{name}, "unknown group");
}

TEST(Group, APermutationTakesFewerSwapsThanItsDegree) {
  const Group s5("S5");
  for (int64_t number = 0; number < s5.order(); ++number) {
    const std::vector<Swap> swaps = swaps_of(s5.element(number));
    Permutation made = identity_on(5);
    for (const Swap& swap : swaps) made = then_swap(made, swap);
    EXPECT_EQ(made, s5.element(number));
    EXPECT_LE(swaps.size(), 4U);
  }
}

TEST(Tasks, AShorterWordIsTheStartOfALongerOne) {
  const Examples longer = word_problems("A5", {3, 20, 7});
  const Examples shorter = word_problems("A5", {2, 5, 7});
  EXPECT_TRUE(same_bits(longer.answers.slice(0, 0, 2).slice(1, 0, 5), shorter.answers));
  EXPECT_FALSE(same_bits(word_problems("A5", {2, 5, 8}).tokens, shorter.tokens));
}

TEST(Tasks, RefuseImpossibleSizes) {
  EXPECT_REJECTED(word_problems("S3", {0, 5}), "must be positive");
  EXPECT_REJECTED(word_problems("S3", {1LL << 40, 1LL << 40}), "the limit on case memory");
  EXPECT_REJECTED(modular_arithmetic(5, false, {1, 4}), "odd length");
  EXPECT_REJECTED(modular_arithmetic(1, true, {1, 4}), "modulus");
}

TEST(Tasks, ScoreByPositionAndAgainstChance) {
  const Tensor answers(DType::int64, {2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(accuracy_by_position(Tensor(DType::int32, {2, 3}, {1, 2, 0, 4, 0, 0}), answers),
              ElementsAre(1, 0.5, 0));
  EXPECT_REJECTED(accuracy_by_position(answers.transposed(), answers), "shapes [3, 2] and [2, 3]");
  EXPECT_EQ(scaled_accuracy(0.5, 2), 0);
  EXPECT_DOUBLE_EQ(scaled_accuracy(0.6, 5), 0.5);
}

}  // namespace
}  // namespace assay::delta
