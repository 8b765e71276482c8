#include "assay/properties/ncp/contracts.h"

#include "assay/core/testing.h"
#include "assay/properties/engine/declaration.h"
#include "assay/properties/engine/draw.h"
#include "assay/properties/ncp/operation.h"
#include "assay/reference/ncp/testing.h"

namespace assay::ncp {
namespace {

const Contract& contract(const std::string& name) {
  return find_contract("ncp." + name, contracts());
}

Call ordinary_call(const Contract& of, int64_t index) {
  const Declaration declaration =
      parse_declaration({fmt::format(R"({{"op": "{}"}})", of.name())}, contracts());
  const RecipeSource source(declaration, {});
  return of.generate(source.draw(*of.family("ordinary"), index).recipe.value()).front();
}

TEST(Contracts, EachBackwardPassIsTheDerivativeOfItsForwardPass) {
  for (const Operation& operation : operations()) {
    if (!operation.is_backward) continue;
    const Problem problem =
        parse(operation, ordinary_call(find_contract(operation.name, contracts()), 1));
    const TensorMap& inputs = problem.call.inputs;
    const auto direction = [&](const Output& of) {
      return toy::normal(problem.shape_of(of.axes), 3);
    };
    const auto loss = [&](const Var& step) {
      Arguments arguments{problem, problem.call.options, on_tape(step.tape(), inputs)};
      for (const Output& output : operation.outputs) {
        Var& input = arguments.vars.at(output.name.substr(2));
        input = input + step * step.tape().input(direction(output), false);
      }
      const Var result = operation.compute(arguments).front();
      return sum(result * with_columns(arguments[operation.inputs.back().name], result.columns()));
    };
    const TensorMap gradients = solve(operation, problem, *fp64_tape());
    double slope = 0;
    double size = 0;
    for (const Output& output : operation.outputs) {
      const Tensor along = direction(output);
      for (int64_t i = 0; i < along.size(); ++i) {
        slope += gradients.at(output.name).get(i) * along.get(i);
        size += std::abs(gradients.at(output.name).get(i) * along.get(i));
      }
    }
    EXPECT_GT(size, 0) << operation.name;
    EXPECT_NEAR(slope, certified_gradient(Tensor(DType::fp64, {}), loss).get(0), 1e-13 * size)
        << operation.name;
  }
}

Settings long_case(const std::string& op, const std::string& domain) {
  const Declaration declaration = parse_declaration(
      {fmt::format(R"({{"op": "ncp.{}", "domain": {}}})", op, domain)}, contracts());
  const Drawn drawn = RecipeSource(declaration, {}).draw(*contract(op).family("long"), 0);
  return contract(op).with_traits(drawn.recipe.value().knobs);
}

TEST(Contracts, DrawAWidthThatIsAProduct) {
  EXPECT_EQ(long_case("assign", R"({"width": 4096})").integer("segments"), 32);
  EXPECT_EQ(long_case("vq_loss", R"({"width": 4096, "channels": 64})").integer("segments"), 64);
  EXPECT_EQ(long_case("concept_loss", R"({"width": 4096, "segments": 2})").integer("channels"),
            2048);
}

TEST(Contracts, DrawFewerRowsAtARealSizeAsFarAsTheDomainAllows) {
  EXPECT_EQ(long_case("rms_norm", "{}").integer("tokens"), 700);
  EXPECT_EQ(long_case("rms_norm", R"({"width": 4096})").integer("tokens"), 21);
  EXPECT_EQ(long_case("rms_norm", R"({"width": 4096, "tokens": {"min": 100}})").integer("tokens"),
            175);
  const Settings loss = long_case("cross_entropy", R"({"vocabulary": 100278})");
  EXPECT_EQ(loss.integer("vocabulary"), 100278);
  EXPECT_EQ(loss.integer("tokens"), 5);
}

TEST(Contracts, EachHasAFullSizeWorkloadThatIsJudgedOnLittle) {
  for (const Contract* each : contracts()) {
    const Settings& full = each->outline().workloads.at(0).knobs;
    EXPECT_GT(each->least_cost(full).bytes, 1e8) << each->name();
    const Cost judged = each->least_cost(each->judged_for(full, {}));
    EXPECT_LT(judged.bytes, 1e7) << each->name();
    EXPECT_LT(judged.flops, 1e8) << each->name();
  }
}

TEST(Contracts, ALinearOperationMovesAsManyBytesInBothDirections) {
  const auto bytes = [](const std::string& op) {
    return contract(op).least_cost(contract(op).outline().workloads.at(0).knobs).bytes;
  };
  for (const std::string op : {"pool", "shift", "inject"})
    EXPECT_EQ(bytes(op + "_backward"), bytes(op)) << op;
}

TEST(Contracts, RefuseBadInputByName) {
  const auto run = [](const char* op, const TensorMap& inputs, const Settings& options = {}) {
    contract(op).reference({{inputs, options}});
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
                  "predicted has 2 rows, but these 7 tokens make 1 concepts");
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
                  "codebook has 2 segments of 2 channels, but the width is 6");
  EXPECT_REJECTED(run("norm_rope", {{"x", zeros({1, 2, 3})}, {"weight", zeros({2, 3})}}), "even");
}

TEST(Contracts, AssignmentMayMissByARoundingButNotUnderAnOffset) {
  const auto complaint = [](double offset, double nudge, PrecisionClass level, double choice) {
    const Call call{{{"concepts", {DType::fp32, {1, 1}, {offset + nudge}}},
                     {"codebook", {DType::fp32, {1, 2, 1}, {offset - 1, offset + 1}}}}};
    const auto found = contract("assign").judge_custom(
        call, {{"index", {DType::int32, {1, 1}, {choice}}}}, {level});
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
