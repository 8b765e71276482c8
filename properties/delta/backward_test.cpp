#include "assay/properties/delta/backward.h"

#include <rapidcheck.h>

#include <cmath>

#include "assay/core/testing.h"
#include "assay/properties/arbitrary_case.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/delta/faded_gradient.h"
#include "assay/properties/engine/draw.h"
#include "assay/reference/delta/backward.h"

namespace assay::delta {
namespace {

Declaration declared(const std::string& json) {
  return parse_declaration({R"({"op": "delta.backward"})", json}, operations());
}

// Any family and conventions, in tiny heads, and with at most so many tokens in each sequence.
BackwardProblem arbitrary_problem(int64_t most_tokens) {
  Recipe recipe =
      arbitrary_case(
          declared(R"({"domain": {"key_dim": [2, 3], "value_dim": [1, 2], "key_heads": [1, 2],
                                                         "group": [1, 2], "sequences": {"max": 3}}})"),
          1e6)
          .recipe;
  RC_PRE(recipe.family != "nan-neighbour");
  Integers lengths = recipe.knobs.integers("lengths");
  for (int64_t& length : lengths) length %= most_tokens + 1;
  recipe.knobs.set("lengths", lengths);
  const Settings conventions = *rc::gen::element(
      Settings{}, Settings{{"state", std::string("vk")}, {"heads", std::string("tiled")}},
      Settings{{"norm", std::string("max")}, {"epsilon", 1e-3}});
  const Call call =
      backward_operation().adapt(backward_operation().generate(recipe).front(), conventions);
  return {call.inputs, call.options, call.conventions};
}

// Relative to the largest of any gradient, since some are differences of the others' terms.
void assert_near(const TensorMap& found, const TensorMap& expected, double tolerance) {
  RC_ASSERT(found.size() == expected.size());
  double largest = 1;
  for (const auto& [name, gradient] : expected) {
    for (const double x : gradient.values()) largest = std::max(largest, std::abs(x));
  }
  for (const auto& [name, gradient] : expected) {
    RC_LOG() << name << "\n";
    for (int64_t i = 0; i < gradient.size(); ++i)
      RC_ASSERT(std::abs(found.at(name).get(i) - gradient.get(i)) <= tolerance * largest);
  }
}

TEST(BackwardReference, IsTheCentralDifferenceAtFiftyDigits) {
  EXPECT_TRUE(rc::check([] {
    const BackwardProblem problem = arbitrary_problem(3);
    assert_near(backward_precise(problem), backward_by_differences(problem), 1e-15);
  }));
}

TEST(BackwardReference, EveryFormInDoubleAgreesWithFiftyDigits) {
  EXPECT_TRUE(rc::check([] {
    const BackwardProblem problem = arbitrary_problem(70);
    const Schedule schedule =
        model_schedule({.chunk_rows = *rc::gen::element<int64_t>(3, 64)},
                       *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, kModels)), 0);
    const TensorMap precise = backward_precise(problem);
    assert_near(backward(problem), precise, 1e-10);
    assert_near(backward(problem, schedule), precise, 1e-10);
  }));
}

TEST(BackwardOperation, EveryModelMatchesAnExactCaseToTheBit) {
  const Declaration declaration = declared(
      R"({"domain": {"dtype": "bf16", "key_dim": 16, "value_dim": 16, "initial_state": true}})");
  for (int64_t index = 0; index < 2; ++index) {
    const Calls calls =
        backward_operation().generate(RecipeSource(declaration, {})
                                          .draw(*backward_operation().family("exact-swaps"), index)
                                          .recipe.value_or(Recipe{}));
    const TensorMap truth = backward_operation().reference(calls).front();
    EXPECT_THAT(truth.at("d_v").values(), testing::Contains(testing::Gt(1)));
    for (int model = 0; model < kModels; ++model) {
      const TensorMap found =
          backward_operation().model(calls, {.level = PrecisionClass::narrow_state}, model).front();
      for (const char* name : {"d_v", "d_initial_state"}) {
        EXPECT_EQ(backward_operation().judge_kind(name, truth.at(name)), JudgeKind::exact);
        EXPECT_FALSE(first_difference(found.at(name), truth.at(name))) << name;
      }
    }
  }
}

TEST(BackwardOperation, RefusesWhatHasNoGradient) {
  EXPECT_REJECTED(declared(R"({"conventions": {"gate": "linear"}})"), "log gates only");
  const Tensor one(DType::fp32, {1, 1, 1});
  const Call call{.inputs = {{"q", one}, {"k", one}, {"v", one}, {"beta", one.reshaped({1, 1})}}};
  EXPECT_REJECTED(backward_operation().describe(call), "the input d_o is missing");
}

TEST(BackwardKernel, OnTheCpuKeepsAGradientThatHasFaded) {
  const Verdict verdict =
      on_faded_gradient(make_target(load_kernels("delta-backward-cpu").front()));
  EXPECT_EQ(verdict.outcome, Outcome::passed) << verdict.finding.summary;
}

// In each, one number is far smaller than its terms, and so by chance is every model's own error.
TEST(BackwardOperation, AllowsForRoundingInAGradientWhoseTermsCancel) {
  const Target target = make_target(load_kernels("delta-backward-cpu").front());
  const Settings common{{"dtype", std::string("bf16")},    {"beta_type", std::string("fp32")},
                        {"scale", std::string("default")}, {"key_heads", int64_t{1}},
                        {"updates", int64_t{1}},           {"packed", false},
                        {"initial_state", true},           {"d_final_state", false}};
  const Settings in_d_beta{{"lengths", Integers{20}},
                           {"key_dim", int64_t{128}},
                           {"value_dim", int64_t{64}},
                           {"group", int64_t{1}},
                           {"l2norm", false}};
  const Settings in_d_g{{"lengths", Integers{1}},
                        {"key_dim", int64_t{64}},
                        {"value_dim", int64_t{128}},
                        {"group", int64_t{2}},
                        {"l2norm", true}};
  for (const auto& [knobs, seed] :
       {std::pair<Settings, uint64_t>{in_d_beta, 1428936406951112}, {in_d_g, 4457576707292461}}) {
    LocalRunner runner(target);
    const Verdict verdict =
        Tester(target, runner)
            .test(case_of(target.declaration, "strong-decay", common.with(knobs), 0, seed));
    EXPECT_TRUE(verdict.holds()) << verdict.finding.summary;
  }
}

}  // namespace
}  // namespace assay::delta
