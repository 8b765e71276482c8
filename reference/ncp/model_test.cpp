#include "assay/reference/ncp/model.h"

#include "assay/core/safetensors.h"
#include "assay/core/scratch_folder.h"
#include "assay/core/testing.h"
#include "assay/reference/ncp/testing.h"

namespace assay::ncp {
namespace {

const Batch kTinyBatch{toy::tokens(6, 5), {0, 5, 6}};

Model tiny_model(const Settings& options) {
  return toy::model(options.with({{"vocabulary", int64_t{5}},
                                  {"width", int64_t{4}},
                                  {"ffn_width", int64_t{3}},
                                  {"encoder_layers", int64_t{2}},
                                  {"span", int64_t{2}},
                                  {"mtp", true}}));
}

// Differences for each element would take minutes. These go along a random direction in all the
// weights at once, where any wrong element of the gradient changes the derivative.
TEST(Model, ItsGradientIsCertifiedAtFiftyDigitsForEveryOption) {
  double worst = 0;
  for (const Settings& options : toy::variants()) {
    const Model model = tiny_model(options);
    const TensorMap direction = draw_weights(parameters_of(model.config), 2, Draw::generic);
    const auto loss = [&](const Var& step) {
      NamedVars weights = on_tape(step.tape(), model.weights);
      for (const auto& [name, along] : on_tape(step.tape(), direction)) {
        weights[name] = weights[name] + step * along;
      }
      return forward(Network(model.config, weights), {kTinyBatch}).at("total");
    };
    const Tensor zero(DType::fp64, {});
    const std::unique_ptr<Tape> tape = precise_tape();
    const Var step = tape->input(zero, true);
    tape->backward(loss(step), Tensor(DType::fp64, {}, {1}));
    const double ratio = tape->gradient(step).get(0) / certified_gradient(zero, loss).get(0);
    EXPECT_NEAR(ratio, 1, 1e-15) << to_string(options);
    worst = std::max(worst, std::abs(ratio - 1));
  }
  RecordProperty("worst", fmt::format("{:.1e}", worst));
}

TEST(Model, Fp64HasEveryElementOfTheFiftyDigitGradient) {
  for (const char* recipe : {"paper", "released"}) {
    const Model model = tiny_model(toy::recipe(recipe));
    const TensorMap precise = evaluate(model, {kTinyBatch}, "total", {}, precise_tape()).gradients;
    double error = 0;
    double largest = 0;
    for (const auto& [name, gradient] : evaluate(model, {kTinyBatch}, "total").gradients) {
      error = std::max(error, toy::distance(gradient, precise.at(name)));
      largest = std::max(largest, toy::distance(gradient, {DType::fp64, gradient.shape()}));
    }
    RecordProperty(recipe, fmt::format("{:.1e}", error / largest));
    EXPECT_LT(error / largest, 1e-12) << recipe;
  }
}

TEST(Model, EveryOptionChangesTheLossAndEveryWeightIsUsed) {
  const Batch batch{toy::tokens(13)};
  const double plain = evaluate(toy::model(), {batch}).outputs.at("total").get(0);
  for (const Settings& options : other_options(toy::config())) {
    const Evaluation result = evaluate(toy::model(options), {batch}, "total");
    EXPECT_NE(result.outputs.at("total").get(0), plain) << to_string(options);
    for (const auto& [name, gradient] : result.gradients) {
      EXPECT_THAT(gradient.values(), testing::Contains(testing::Ne(0))) << name;
    }
  }
}

TEST(Model, GenericWeightsKeepTheStatesModestAtFullDepth) {
  const Model model = toy::model({{"encoder_layers", int64_t{16}},
                                  {"concept_layers", int64_t{8}},
                                  {"decoder_layers", int64_t{16}}});
  const Tensor last = evaluate(model, {{toy::tokens(24)}}).outputs.at("decoder.15");
  EXPECT_LT(toy::distance(last, {DType::fp64, last.shape()}), 1e3);
}

TEST(Model, IrcStartsAsTheIdentity) {
  const Batch batch{toy::tokens(9)};
  const Model plain = toy::model({{"routing", std::string("none")}}, Draw::training);
  EXPECT_EQ(toy::distance(evaluate(toy::model({}, Draw::training), {batch}).outputs.at("logits"),
                          evaluate(plain, {batch}).outputs.at("logits")),
            0);
}

TEST(Model, PackedDocumentsEqualSeparateMicroBatches) {
  const Integers tokens = toy::tokens(21);
  const Integers offsets{0, 9, 9, 11, 21};
  std::vector<Batch> separate;
  for (size_t i = 1; i < offsets.size(); ++i) {
    separate.push_back({{tokens.begin() + offsets[i - 1], tokens.begin() + offsets[i]}});
  }
  for (const Settings& options : toy::variants()) {
    const Model model = toy::model(options);
    const Evaluation packed = evaluate(model, {{tokens, offsets}}, "total");
    const Evaluation apart = evaluate(model, separate, "total");
    for (const auto& [name, output] : packed.outputs) {
      EXPECT_LT(toy::distance(output, apart.outputs.at(name)), 1e-11) << name;
    }
    for (const auto& [name, gradient] : packed.gradients) {
      EXPECT_LT(toy::distance(gradient, apart.gradients.at(name)), 1e-11) << name;
    }
  }
}

TEST(Model, ALossWithNoTermsIsZero) {
  const Model model = toy::model(toy::recipe("released").with({{"mtp", true}}));
  for (const int64_t length : {0, 1, 2, 3, 4, 7, 8}) {
    const TensorMap outputs = evaluate(model, {{toy::tokens(length)}}, "total").outputs;
    EXPECT_EQ(outputs.at("logits").shape(), Shape({length, toy::kVocabulary}));
    EXPECT_EQ(outputs.at("ntp").get(0) == 0, length < 2);
    EXPECT_EQ(outputs.at("mtp").get(0) == 0, length < 3);
    EXPECT_EQ(outputs.at("vq").get(0) == 0, length < 4);
    EXPECT_EQ(outputs.at("ncp").get(0) == 0, length < 8);
    EXPECT_TRUE(std::isfinite(outputs.at("total").get(0)));
  }
}

TEST(Model, TheCommitmentTermIsReportedButHasNoGradient) {
  const Batch batch{toy::tokens(8)};
  const Evaluation plain = evaluate(toy::model(), {batch}, "vq");
  const Evaluation committed = evaluate(toy::model({{"commitment", 0.25}}), {batch}, "vq");
  EXPECT_DOUBLE_EQ(committed.outputs.at("vq").get(0), 1.25 * plain.outputs.at("vq").get(0));
  EXPECT_TRUE(same_bits(committed.gradients.at("codebook"), plain.gradients.at("codebook")));
}

TEST(Model, RefusesBadInput) {
  Model model = toy::model();
  EXPECT_REJECTED(evaluate(model, {{{1, 23}}}), "tokens[1] is 23, outside the vocabulary of 23");
  EXPECT_REJECTED(evaluate(model, {{{1, 2}, {}, {1, -1}}}), "labels[1] is -1, outside");
  EXPECT_REJECTED(evaluate(model, {{{1, 2}, {0, 3}}}), "cu_seqlens ends at 3");
  EXPECT_REJECTED(evaluate(model, {{{1, 2}}}, "mtp"), "no loss 'mtp'");
  EXPECT_REJECTED(toy::config({{"segments", int64_t{3}}}), "3 segments do not divide the width");
  EXPECT_REJECTED(toy::config({{"span", int64_t{0}}}), "span is 0");
  EXPECT_REJECTED(toy::config({{"depth", int64_t{3}}}), "unknown option depth");
  model.weights["head"] = model.weights["head"].transposed();
  EXPECT_REJECTED(evaluate(model, {{{1, 2}}}), "the weight head has shape [8, 23]");
}

TEST(ModelFile, KeepsTheOptionsAndTheBits) {
  const ScratchFolder folder;
  const Model model = toy::model(toy::recipe("released"));
  save_model(folder / "model", model);
  const Model loaded = load_model(folder / "model");
  EXPECT_EQ(loaded.config.settings(), model.config.settings());
  for (const auto& [name, weight] : model.weights) {
    EXPECT_TRUE(same_bits(loaded.weights.at(name), weight)) << name;
  }

  TensorFile file = read_safetensors(folder / "model");
  file.tensors.erase("codebook");
  write_safetensors(folder / "model", file);
  EXPECT_REJECTED(load_model(folder / "model"), "model: the weight codebook is missing");
  file.metadata["version"] = "2";
  write_safetensors(folder / "model", file);
  EXPECT_REJECTED(load_model(folder / "model"), "format version '2'");
}

}  // namespace
}  // namespace assay::ncp
