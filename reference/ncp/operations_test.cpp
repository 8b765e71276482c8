#include "assay/reference/ncp/operations.h"

#include "assay/core/testing.h"
#include "assay/reference/ncp/testing.h"

namespace assay::ncp {
namespace {

using testing::ElementsAre;

class Operations : public testing::Test {
 protected:
  Var matrix(int64_t columns, const std::vector<double>& values) const {
    return tape->input(Tensor(DType::fp64, {std::ssize(values) / columns, columns}, values), false);
  }
  Var drawn(int64_t rows, int64_t columns, uint64_t seed) const {
    return tape->input(toy::normal({rows, columns}, seed), false);
  }
  static std::vector<double> values(const Var& x) { return value_of(x).values(); }

  std::unique_ptr<Tape> tape = fp64_tape();
};

TEST_F(Operations, PoolingAndTheShiftRestartAtEachDocument) {
  const Documents documents({3, 0, 1, 4});
  const Var pooled = pool(matrix(1, {1, 3, 50, 60, 4, 6, 10, 20}), documents, 2);
  EXPECT_THAT(values(pooled), ElementsAre(2, 5, 15));
  EXPECT_THAT(values(shift(pooled, documents, 2)), ElementsAre(0, 2, 2, 0, 0, 5, 5, 15));
  EXPECT_THAT(Documents({11}).latest_concepts(4), ElementsAre(-1, -1, -1, 0, 0, 0, 0, 1, 1, 1, 1));
}

TEST_F(Operations, AssignmentTakesTheFirstOfATieAtAnyOffset) {
  for (const double offset : {0.0, 0x1p40}) {
    const Var codebook = matrix(1, {5, 1, 3, 0, 7, 7}) + offset;
    EXPECT_THAT(assign(matrix(2, {2, 8, 4, 1}) + offset, codebook), ElementsAre(1, 1, 0, 0));
  }
}

TEST_F(Operations, OnlyASoftmaxMixtureStaysInTheConvexHull) {
  const Var codebook = matrix(1, {2, 3, 5});
  const Var logits = 9.0 * drawn(50, 3, 1);
  const auto inside = testing::AllOf(testing::Ge(2 - 1e-14), testing::Le(5 + 1e-14));
  EXPECT_THAT(values(mixture(logits, codebook, 1, false)), testing::Each(inside));
  EXPECT_THAT(values(mixture(matrix(3, {1, -1, 2}), codebook, 1, true)), ElementsAre(9));
}

TEST_F(Operations, TheConceptLossesDifferByTheSegmentsAndTheWidth) {
  const auto loss = [&](Normalization normalization) {
    const Var predicted = matrix(4, {1, 1, 1, 1, 9, 9, 9, 9});
    const Var targets = matrix(4, {7, 7, 7, 7, 3, 3, 3, 3});
    return values(concept_loss(predicted, targets, Documents({2}), 2, normalization).mean())[0];
  };
  EXPECT_EQ(loss(Normalization::equation), 16);
  EXPECT_EQ(loss(Normalization::algorithm), 8);
  EXPECT_EQ(loss(Normalization::element), 4);
}

TEST_F(Operations, IgnoredLabelsAndDocumentEndsLeaveTheCount) {
  const Var logits = drawn(6, 3, 1);
  const Integers labels{0, 1, kIgnoredLabel, 2, 0, 1};
  EXPECT_EQ(cross_entropy(logits, labels, Documents({4, 2}), 1).divisor, 3);
  EXPECT_EQ(cross_entropy(logits, labels, Documents({4, 2}), 2).divisor, 1);
  EXPECT_THAT(values(cross_entropy(logits, Integers(6, kIgnoredLabel), Documents({6}), 1).mean()),
              ElementsAre(0));
}

TEST_F(Operations, OnlyAPerHeadNormBoundsEachHead) {
  const Var x = matrix(8, {300, 400, 1, 0, 0, 1, 1, 0});
  const auto first_head = [&](int64_t normed) {
    const Var head = columns_of(rms_norm(x, matrix(normed, std::vector(normed, 1.0))), {0, 2});
    return values(sum(head * head))[0];
  };
  EXPECT_NEAR(first_head(2), 2, 1e-9);
  EXPECT_NEAR(first_head(8), 8, 1e-3);
}

TEST_F(Operations, EveryPrimitivesGradientIsCertifiedElementByElement) {
  const std::map<std::string, std::function<Var(const Var&)>> cases{
      {"gelu", [](const Var& x) { return apply(Function::gelu, x); }},
      {"swiglu", [](const Var& x) { return swiglu(x, x + 1); }},
      {"tanh", [](const Var& x) { return apply(Function::tanh, x); }},
      {"sqrt", [](const Var& x) { return apply(Function::sqrt, x * x + 1); }},
      {"reciprocal", [](const Var& x) { return apply(Function::reciprocal, x); }},
      {"linear", [](const Var& x) { return linear(x, rows_of(x, {1, 3})); }},
      {"rms_norm",
       [](const Var& x) { return rms_norm(x, columns_of(rows_of(x, {0, 1}), {0, 4})); }},
      {"layer_norm", [](const Var& x) { return layer_norm(x, rows_of(x, {0, 1}), x); }},
      {"softmax", [](const Var& x) { return softmax(side_by_side({x, x * x})); }},
      {"surprisal", [](const Var& x) { return x.tape().surprisal(x, {7, kNone, 0}); }},
      {"rotate", [](const Var& x) { return x.tape().rotate(x, {0, 5, 2}, 2, 100); }},
      {"attend",
       [](const Var& x) {
         return x.tape().attend(x, x * x, x + 1, 2, causal_ranges({0, 1, 2}, 2));
       }},
      {"stop_gradient", [](const Var& x) { return x * stop_gradient(x); }}};
  const Tensor point = toy::normal({3, 8}, 1);
  for (const auto& entry : cases) {
    const auto loss = [&](const Var& x) {
      const Var y = entry.second(x);
      return sum(y * x.tape().input(toy::normal({y.rows(), y.columns()}, 2), false));
    };
    const Var x = tape->input(point, true);
    tape->backward(loss(x), Tensor(DType::fp64, {}, {1}));
    EXPECT_LT(toy::distance(tape->gradient(x), certified_gradient(point, loss)), 1e-12)
        << entry.first;
  }
}

}  // namespace
}  // namespace assay::ncp
