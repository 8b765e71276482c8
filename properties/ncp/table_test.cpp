#include "assay/properties/ncp/table.h"

#include "assay/core/testing.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/draw.h"
#include "assay/properties/engine/smaller.h"
#include "assay/properties/on_tape.h"
#include "assay/reference/ncp/testing.h"

namespace assay::ncp {
namespace {

const Operation& operation(const std::string& name) {
  return find_operation("ncp." + name, assay::operations());
}

// With every knob at its last choice that a kernel gets only on request, or with none.
Call ordinary_call(const Operation& of, bool with_requests) {
  const Declaration declaration =
      parse_declaration({fmt::format(R"({{"op": "{}"}})", of.name)}, assay::operations());
  Recipe recipe = RecipeSource(declaration, {}).draw(*of.family("ordinary"), 1).recipe.value();
  for (const Knob& knob : of.knobs) {
    const bool is_optional =
        knob.on_request || of.tensor(knob.name) != nullptr || knob.name == "output_final_state";
    if (with_requests && is_optional && (knob.on_request || knob.choices.back() == Value(true)))
      recipe.knobs.set(knob.name, knob.choices.back());
  }
  return of.generate(recipe).front();
}

void expect_derivative(const Operation& of, const Call& call) {
  const Problem problem = parse(of, call);
  const TensorMap gradients = of.reference({call}).front();
  const auto direction = [](const Tensor& like) { return toy::normal(like.shape(), 3); };
  const auto loss = [&](const Var& step) {
    Arguments arguments{problem, problem.settings, {}};
    for (const auto& [name, input] : call.inputs) {
      Var& x = arguments.vars[name] = step.tape().input(input, false);
      if (gradients.contains("d_" + name))
        x = x + step * step.tape().input(direction(input), false);
    }
    const Vars results = tape_of(of)->compute(arguments);
    Vars terms;
    for (const TensorSpec& spec : of.tensors) {
      if (spec.kind != Kind::upstream || !spec.is_present(problem.settings)) continue;
      const Var& result = results.at(terms.size());
      terms.push_back(sum(result * with_columns(arguments[spec.name], result.columns())));
    }
    return step.tape().add_all(terms);
  };
  double slope = 0;
  double size = 0;
  for (const auto& [name, gradient] : gradients) {
    const Tensor along = direction(gradient);
    for (int64_t i = 0; i < along.size(); ++i) {
      slope += gradient.get(i) * along.get(i);
      size += std::abs(gradient.get(i) * along.get(i));
    }
  }
  EXPECT_GT(size, 0) << of.name;
  EXPECT_NEAR(slope, certified_gradient(Tensor(DType::fp64, {}), loss).get(0), 1e-13 * size)
      << of.name;
}

TEST(Operations, EachBackwardPassIsTheDerivativeOfItsForwardPass) {
  for (const Operation* each : assay::operations()) {
    if (tape_of(*each) == nullptr || !tape_of(*each)->is_backward) continue;
    for (const bool with_requests : {false, true})
      expect_derivative(*each, ordinary_call(*each, with_requests));
  }
}

Settings long_case(const std::string& op, const std::string& domain) {
  const Declaration declaration = parse_declaration(
      {fmt::format(R"({{"op": "ncp.{}", "domain": {}}})", op, domain)}, assay::operations());
  const Drawn drawn = RecipeSource(declaration, {}).draw(*operation(op).family("long"), 0);
  return operation(op).with_traits(drawn.recipe.value().knobs);
}

TEST(Operations, DrawAWidthThatIsAProduct) {
  EXPECT_EQ(long_case("assign", R"({"width": 4096})").integer("segments"), 32);
  EXPECT_EQ(long_case("vq_loss", R"({"width": 4096, "channels": 64})").integer("segments"), 64);
  EXPECT_EQ(long_case("concept_loss", R"({"width": 4096, "segments": 2})").integer("channels"),
            2048);
}

TEST(Operations, DrawFewerRowsAtARealSizeAsFarAsTheDomainAllows) {
  EXPECT_EQ(long_case("rms_norm", "{}").integer("tokens"), 700);
  EXPECT_EQ(long_case("rms_norm", R"({"width": 4096})").integer("tokens"), 21);
  EXPECT_EQ(long_case("rms_norm", R"({"width": 4096, "tokens": {"min": 100}})").integer("tokens"),
            175);
  const Settings loss = long_case("cross_entropy", R"({"vocabulary": 100278})");
  EXPECT_EQ(loss.integer("vocabulary"), 100278);
  EXPECT_EQ(loss.integer("tokens"), 5);
}

TEST(Operations, EachHasAFullSizeWorkloadThatIsJudgedOnLittle) {
  for (const Operation& each : operations()) {
    const Settings& full = each.workloads.at(0).knobs;
    EXPECT_GT(each.least_cost(full).bytes, 1e8) << each.name;
    const Cost judged = each.least_cost(lightened(each, full, {}, 10 * each.seconds_per_case));
    EXPECT_LT(judged.bytes, 1e7) << each.name;
    EXPECT_LT(judged.flops, 1e8) << each.name;
  }
}

TEST(Operations, ALinearOperationMovesAsManyBytesInBothDirections) {
  const auto bytes = [](const std::string& op) {
    return operation(op).least_cost(operation(op).workloads.at(0).knobs).bytes;
  };
  for (const std::string op : {"pool", "shift", "inject"})
    EXPECT_EQ(bytes(op + "_backward"), bytes(op)) << op;
}

TEST(Operations, RefuseBadInputByName) {
  const auto run = [](const char* op, const TensorMap& inputs, const Settings& options = {}) {
    operation(op).reference({{inputs, options}});
  };
  const auto zeros = [](const Shape& shape) { return Tensor(DType::fp32, shape); };
  const Settings span{{"span", int64_t{4}}};
  const TensorMap pair{{"predicted", zeros({2, 6})}, {"concepts", zeros({2, 6})}};
  EXPECT_REJECTED(run("concept_loss", pair, {{"segments", int64_t{4}}}),
                  "the 4 segments do not divide the width of 6");
  EXPECT_REJECTED(run("concept_loss", pair, {{"normalization", std::string("algorithm")}}),
                  "the option segments is missing");
  EXPECT_REJECTED(run("concept_loss", pair, {{"normalization", std::string("mean")}}),
                  "not 'mean'");
  EXPECT_REJECTED(run("inject", {{"hidden", zeros({7, 6})}, {"predicted", zeros({2, 6})}}, span),
                  "predicted has M = 2, but the other sizes and options make that 1");
  EXPECT_REJECTED(run("inject", {{"hidden", zeros({8, 5})}, {"predicted", zeros({2, 6})}}, span),
                  "predicted has shape [2, 6], but must be [M, d] with d = 5");
  EXPECT_REJECTED(run("pool", {{"hidden", zeros({8, 5})}}, {{"span", int64_t{0}}}), "span is 0");
  EXPECT_REJECTED(
      run("pool", {{"hidden", zeros({8, 5})}, {"cu_seqlens", tensor_of({0, 9, 8})}}, span),
      "cu_seqlens falls");
  EXPECT_REJECTED(run("cross_entropy", {{"logits", zeros({2, 5})}, {"labels", tensor_of({0, 5})}}),
                  "labels[1] is 5, outside the vocabulary of 5");
  const Tensor offsets = tensor_of({0, int64_t{1} << 30});
  EXPECT_REJECTED(run("shift", {{"predicted", zeros({0, 1 << 20})}, {"cu_seqlens", offsets}},
                      {{"span", int64_t{1} << 31}}),
                  "the reference would take");
  EXPECT_REJECTED(run("assign", {{"concepts", zeros({2, 6})}, {"codebook", zeros({2, 4, 2})}}),
                  "2 segments times 2 channels is 4, but the width is 6");
  EXPECT_REJECTED(run("norm_rope", {{"x", zeros({1, 2, 3})}, {"weight", zeros({2, 3})}}),
                  "head_width is 3, but must be a multiple of 2");
}

TEST(Operations, AssignmentMayMissByARoundingButNotUnderAnOffset) {
  const auto complaint = [](double offset, double nudge, PrecisionClass level, double choice) {
    const Call call{{{"concepts", {DType::fp32, {1, 1}, {offset + nudge}}},
                     {"codebook", {DType::fp32, {1, 2, 1}, {offset - 1, offset + 1}}}}};
    const auto found =
        operation("assign").own.judge(call, {{"index", {DType::int32, {1, 1}, {choice}}}}, {level});
    return found ? found->summary : "";
  };
  for (const double offset : {0.0, 1024.0}) {
    EXPECT_EQ(complaint(offset, 0x1p-10, PrecisionClass::tensor_core, 0), "");
    EXPECT_THAT(complaint(offset, 0x1p-10, PrecisionClass::fp32, 0), testing::HasSubstr("further"));
    EXPECT_THAT(complaint(offset, 0, PrecisionClass::tensor_core, 1), testing::HasSubstr("first"));
  }
  EXPECT_THAT(complaint(0, 0, PrecisionClass::fp32, 2),
              testing::HasSubstr("there are 2 codewords"));
}

}  // namespace
}  // namespace assay::ncp
