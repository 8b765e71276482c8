#include "assay/reference/delta/prefill.h"

#include "assay/core/testing.h"

namespace assay::delta {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

auto near(const std::vector<double>& expected) { return Pointwise(DoubleNear(1e-14), expected); }

// Two tokens, K = 2, V = 1.
TensorMap small_inputs() {
  return {{"q", Tensor(DType::fp64, {2, 1, 2}, {1, 1, 0, 2})},
          {"k", Tensor(DType::fp64, {2, 1, 2}, {1, 0, 0.6, 0.8})},
          {"v", Tensor(DType::fp64, {2, 1, 1}, {4, 1})},
          {"beta", Tensor(DType::fp64, {2, 1}, {0.5, 1})},
          {"g", Tensor(DType::fp64, {2, 1}, {0, std::log(0.5)})},
          {"initial_state", Tensor(DType::fp64, {1, 1, 2, 1}, {2, 10})}};
}

TensorMap with(TensorMap inputs, const std::string& name, const Tensor& tensor) {
  inputs[name] = tensor;
  return inputs;
}

// S = (2, 10) → (3, 10) → halved (1.5, 5), which recalls 4.9 → minus 3.9 k = (−0.84, 1.88).
TEST(Prefill, MatchesAHandComputation) {
  const PrefillProblem problem(small_inputs(), {{"scale", 1.0}});
  for (const Form form : {Form::recurrent, Form::direct, Form::wy}) {
    for (const TensorMap& outputs :
         {prefill(problem, {.form = form}), prefill_precise(problem, {.form = form})}) {
      EXPECT_THAT(outputs.at("o").values(), near({13, 3.76}));
      EXPECT_THAT(outputs.at("final_state").values(), near({-0.84, 1.88}));
    }
  }
}

// The same two updates in one token: one gate before both, and one read after.
// S = (1, 5) → (2.5, 5), which recalls 5.5 → minus 4.5 k = (−0.2, 1.4).
TEST(Prefill, GatesAndReadsOnceForEachToken) {
  TensorMap inputs = small_inputs();
  inputs["q"] = inputs["q"].slice(0, 0, 1);
  inputs["g"] = inputs["g"].slice(0, 1, 2);
  EXPECT_THAT(prefill({inputs, {}}).at("o").values(), near({1.2 / std::sqrt(2.0)}));
}

TEST(Prefill, AnInfiniteGateResetsTheState) {
  const TensorMap inputs = with(small_inputs(), "g", Tensor(DType::fp32, {2, 1}, {0, -INFINITY}));
  EXPECT_THAT(prefill({inputs, {}}).at("final_state").values(), near({0.6, 0.8}));
}

TEST(Prefill, AddsEpsilonToTheSumOfSquares) {
  const TensorMap inputs{{"q", Tensor(DType::fp64, {1, 1, 2}, {1e-3, 0})},
                         {"k", Tensor(DType::fp64, {1, 1, 2}, {1e-3, 0})},
                         {"v", Tensor(DType::fp64, {1, 1, 1}, {1})},
                         {"beta", Tensor(DType::fp64, {1, 1}, {1})}};
  const Settings options{{"l2norm", true}, {"scale", 1.0}};
  EXPECT_THAT(prefill({inputs, options}).at("o").values(), near({0.5}));
  EXPECT_THAT(prefill({inputs, options, {{"norm", std::string("max")}}}).at("o").values(),
              near({1}));
}

TEST(PrefillProblem, NamesTheTensorAndTheCause) {
  const auto make = [](const std::string& name, const Tensor& tensor) {
    return PrefillProblem(with(small_inputs(), name, tensor), {});
  };
  const auto offsets = [](const std::vector<double>& values) {
    return Tensor(DType::int32, {std::ssize(values)}, values);
  };
  EXPECT_REJECTED(make("k", Tensor(DType::fp32, {3, 1, 2})), "k has 3 rows");
  EXPECT_REJECTED(make("k", Tensor(DType::fp32, {2, 1, 3})), "k has shape [2, 1, 3]");
  EXPECT_REJECTED(make("v", Tensor(DType::int8, {2, 1, 1})), "v has type int8");
  EXPECT_REJECTED(make("g", Tensor(DType::fp32, {2})), "g has shape [2]");
  EXPECT_REJECTED(make("initial_state", Tensor(DType::fp32, {1, 1, 1, 2})), "[N, HV, K, V]");
  EXPECT_REJECTED(make("cu_seqlens", offsets({0, 2, 1, 2})), "falls from 2 to 1 at index 2");
  EXPECT_REJECTED(make("cu_seqlens", offsets({0, 3})), "ends at 3, but q has 2 tokens");
  EXPECT_REJECTED(make("cu_seqlens", offsets({1, 2})), "starts at 1");
  EXPECT_REJECTED(make("alpha", Tensor()), "unknown input alpha");
}

}  // namespace
}  // namespace assay::delta
