#include "assay/reference/delta/layer.h"

#include <cmath>

#include "assay/core/random.h"
#include "assay/core/testing.h"

namespace assay::delta {
namespace {

TensorMap random_tensors(const std::map<std::string, Shape>& shapes) {
  TensorMap tensors;
  for (const auto& [name, shape] : shapes) {
    Tensor& tensor = tensors[name] = Tensor(DType::fp64, shape);
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, Random(0)[name][i].normal());
  }
  return tensors;
}

// T = 5, D = 3, n = 2, H = 1, HV = 2, K = 2, V = 3.
TensorMap plain_layer() {
  return random_tensors({{"x", {5, 3}},
                         {"w_q", {1, 2, 3}},
                         {"w_k", {2, 1, 2, 3}},
                         {"w_v", {2, 2, 3, 3}},
                         {"w_beta", {2, 2, 3}}});
}

TensorMap full_layer() {
  TensorMap tensors = plain_layer();
  tensors.merge(random_tensors({{"w_g", {2, 3}},
                                {"A_log", {2}},
                                {"dt_bias", {2}},
                                {"conv_q", {1, 2, 4}},
                                {"conv_k", {2, 1, 2, 4}},
                                {"conv_v", {2, 2, 3, 4}},
                                {"norm", {3}},
                                {"w_gate", {2, 3, 3}},
                                {"w_o", {3, 2, 3}}}));
  return tensors;
}

TEST(Layer, HasTheGradientsOfCentralDifferencesAtFiftyDigits) {
  for (const LayerProblem& problem :
       {LayerProblem(plain_layer(), {}),
        LayerProblem(full_layer(), {{"silu_v", true}, {"double_beta", true}})}) {
    const Tensor d_y = random_tensors({{"d_y", problem.output_shape()}}).at("d_y");
    const TensorMap analytic = layer_backward(problem, d_y);
    EXPECT_EQ(analytic.size(), problem.inputs.size());
    for (const auto& [name, expected] : layer_backward_by_differences(problem, d_y)) {
      EXPECT_THAT(analytic.at(name).values(),
                  testing::Pointwise(testing::DoubleNear(1e-10), expected.values()))
          << name;
      EXPECT_THAT(expected.values(), testing::Contains(testing::Ne(0))) << name;
    }
  }
}

TEST(Layer, DoesNotSeeTheFuture) {
  TensorMap tensors = full_layer();
  const Tensor whole = layer({tensors, {}});
  tensors["x"] = tensors["x"].slice(0, 0, 3);
  EXPECT_THAT(layer({tensors, {}}).values(),
              testing::Pointwise(testing::DoubleNear(1e-13), whole.slice(0, 0, 3).values()));
}

TEST(LayerProblem, NamesTheTensorAndTheCause) {
  const auto with = [](const std::string& name, const Shape& shape) {
    TensorMap tensors = plain_layer();
    tensors[name] = Tensor(DType::fp32, shape);
    return LayerProblem(tensors, {});
  };
  EXPECT_REJECTED(with("w_k", {1, 1, 2, 3}),
                  "w_k has shape [1, 1, 2, 3], but must be [n, H, K, D] = [2, 1, 2, 3]");
  EXPECT_REJECTED(with("w_g", {2, 3}), "the input A_log is missing");
  EXPECT_REJECTED(with("conv_q", {2, 4}), "conv_q has shape [2, 4]");
  EXPECT_REJECTED(with("bias", {3}), "unknown input bias");
  EXPECT_REJECTED(layer_backward({plain_layer(), {}}, Tensor(DType::fp32, {5, 3})),
                  "d_y has shape [5, 3]");
}

}  // namespace
}  // namespace assay::delta
