#include "assay/core/tensor.h"

#include "assay/core/testing.h"

namespace assay {
namespace {

using testing::ElementsAre;

Tensor two_by_three() { return {DType::bf16, {2, 3}, {1, 2, 3, 4, 5, 6}}; }

TEST(Tensor, SlicesTransposesAndConcatenates) {
  const Tensor x = two_by_three();
  EXPECT_THAT(x.slice(1, 1, 3).values(), ElementsAre(2, 3, 5, 6));
  EXPECT_THAT(x.transposed().values(), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_TRUE(same_bits(concatenate({x.slice(0, 0, 1), x.slice(0, 1, 1), x.slice(0, 1, 2)}), x));
}

TEST(Tensor, CopiesShareAndClonesDoNot) {
  const Tensor x = two_by_three();
  Tensor copy = x;
  Tensor clone = x.clone();
  copy.set(0, 10);
  clone.set(1, 20);
  EXPECT_THAT(x.values(), ElementsAre(10, 2, 3, 4, 5, 6));
}

TEST(Tensor, RejectsImpossibleShapes) {
  EXPECT_REJECTED(Tensor(DType::fp32, {1 << 30, 1 << 30, 1 << 30}), "impossible shape");
  EXPECT_REJECTED(Tensor(DType::fp32, {-1}), "impossible shape");
  EXPECT_REJECTED(two_by_three().reshaped({4}), "cannot view");
}

}  // namespace
}  // namespace assay
