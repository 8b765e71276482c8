#include "assay/properties/ncp/model_checks.h"

#include "assay/core/testing.h"
#include "assay/properties/ncp/comparison.h"
#include "assay/properties/ncp/normalization_checks.h"
#include "assay/reference/ncp/decoding.h"
#include "assay/reference/ncp/testing.h"

namespace assay::ncp {
namespace {

const Subject kSubject{.vocabulary = toy::kVocabulary};

void expect_pass(const CheckResult& result) { EXPECT_TRUE(result.passed) << result.summary; }

void expect_failure(const CheckResult& result, const std::string& text) {
  EXPECT_FALSE(result.passed) << result.summary;
  EXPECT_THAT(result.summary, testing::HasSubstr(text));
}

Forward forward_of(const Model& model, const Slips& slips = {}, const char* output = "logits") {
  return [=](const Integers& tokens) {
    return evaluate(model, {{tokens}}, "", slips).outputs.at(output);
  };
}

TEST(Causality, HoldsForEveryOption) {
  for (const Settings& options : toy::variants()) {
    expect_pass(check_causality(forward_of(toy::model(options)), kSubject));
  }
  const Forward mtp = forward_of(toy::model({{"mtp", true}}), {}, "mtp_logits");
  expect_pass(check_causality(mtp, kSubject, 1));
  expect_failure(check_causality(mtp, kSubject), "position 0 leaks: it changes with token 1");
}

TEST(Causality, NamesTheFirstPositionThatLeaks) {
  const Model model = toy::model(toy::recipe("released"));
  const CheckResult unshifted =
      check_causality(forward_of(model, {.route_lead = 3, .route_layer = 1}), kSubject);
  expect_failure(unshifted, "token 3. Each chunk sees its own end");
  EXPECT_EQ(unshifted.position, 0);
  const CheckResult early = check_causality(forward_of(model, {.prediction_lead = 1}), kSubject);
  expect_failure(early, "one position early");
  EXPECT_EQ(early.position, 2);
}

TEST(Causality, DoesNotPassWhatItCannotJudge) {
  const auto constant = [](const Integers& tokens) { return toy::normal({std::ssize(tokens)}, 0); };
  expect_failure(check_causality(constant, kSubject), "no token changes any row");
  uint64_t seed = 0;
  const auto noisy = [&](const Integers& x) { return toy::normal({std::ssize(x)}, ++seed); };
  EXPECT_REJECTED(check_causality(noisy, kSubject), "other bits on the same tokens");
  const auto last_row = [](const Integers&) { return toy::normal({1, 5}, 0); };
  EXPECT_REJECTED(check_causality(last_row, kSubject), "shape [1, 5] for 18 tokens");
}

TEST(ConceptTiming, CatchesASignalThatIsLate) {
  for (const char* recipe : {"paper", "released"}) {
    const Model model = toy::model(toy::recipe(recipe));
    Model disturbed = model;
    disturbed.weights["codebook"] = toy::normal({2, 3, 4}, 9);
    const auto check = [&](const Slips& slips) {
      return check_concept_timing(forward_of(model, slips), forward_of(disturbed, slips), kSubject);
    };
    expect_pass(check({}));
    expect_failure(check({.prediction_lead = -1}), "late: it first reaches position 4, not 3");
    expect_failure(check({.prediction_lead = 3}), "early");
    expect_failure(check({.prediction_lead = -99}), "reaches no position");
  }
}

TEST(Isolation, CatchesALeakAndAGridThatDoesNotRestart) {
  const Model model = toy::model();
  const PackedForward sound = [&](const Integers& tokens, const Integers& offsets) {
    return evaluate(model, {{tokens, offsets}}).outputs.at("logits");
  };
  expect_pass(check_isolation(sound, kSubject));
  const PackedForward joined = [&](const Integers& tokens, const Integers&) {
    return sound(tokens, {});
  };
  expect_failure(check_isolation(joined, kSubject), "0 of document 1 changes with document 0");
  // Each document is padded to where it stands in the batch's own grid of chunks.
  const PackedForward on_one_grid = [&](const Integers& tokens, const Integers& offsets) {
    std::vector<Tensor> parts;
    for (size_t i = 1; i < offsets.size(); ++i) {
      Integers padded(offsets[i - 1] % 4);
      padded.insert(padded.end(), tokens.begin() + offsets[i - 1], tokens.begin() + offsets[i]);
      parts.push_back(sound(padded, {}).slice(0, offsets[i - 1] % 4, std::ssize(padded)));
    }
    return concatenate(parts);
  };
  expect_failure(check_isolation(on_one_grid, kSubject), "do not restart");
}

TEST(DecodingCheck, CatchesAPromptWhoseTailIsLost) {
  const Model model = toy::model();
  const auto decoder = [&](bool loses_tail) {
    return [&model, loses_tail]() -> Forward {
      return [loses_tail, decoding = std::make_shared<Decoding>(model)](const Integers& tokens) {
        Tensor logits = decoding->feed(tokens);
        if (loses_tail && tokens.size() > 4) decoding->keep(decoding->length() / 4 * 4);
        return logits;
      };
    };
  };
  expect_pass(check_decoding(forward_of(model), decoder(false), kSubject));
  expect_failure(check_decoding(forward_of(model), decoder(true), kSubject),
                 "after a prompt of 5, position 5");
}

TEST(Accumulation, CatchesAMeanOfMeans) {
  const Model model = toy::model({{"mtp", true}});
  expect_pass(check_accumulation(
      [&](const auto& batches) { return evaluate(model, batches, "total").gradients; }, kSubject));
  for (const char* loss : {"ntp", "ncp", "vq", "mtp"}) {
    const Accumulate mean_of_means = [&](const std::vector<Batch>& batches) {
      double total = 0;
      for (const Batch& batch : batches) total += evaluate(model, {batch}).outputs.at(loss).get(0);
      return TensorMap{{loss, {DType::fp32, {}, {total / static_cast<double>(batches.size())}}}};
    };
    expect_failure(check_accumulation(mean_of_means, kSubject), "a mean of means");
  }
}

TEST(GradientFlow, CatchesALostStopGradientAndAStrayOne) {
  const auto check = [](const char* recipe, const Slips& slips, const std::string& cut = "") {
    const Differentiate gradients = [&](const Integers& tokens, const std::string& loss) {
      TensorMap all = evaluate(toy::model(toy::recipe(recipe)), {{tokens}}, loss, slips).gradients;
      if (loss == "ncp") all.erase(cut);
      return all;
    };
    return check_gradient_flow(gradients, kSubject);
  };
  expect_pass(check("paper", {}));
  expect_pass(check("released", {}));
  expect_failure(check("paper", {.ncp_moves_targets = true}), "ncp moves its own targets");
  expect_failure(check("paper", {.vq_moves_concepts = true}), "vq moves the encoder");
  expect_failure(check("paper", {}, "codebook"), "ncp does not move the codebook");
}

LossFunction squared_error(double divisor, int64_t ahead = 1) {
  return [=](const Tensor& predicted, const Tensor& concepts) {
    const int64_t skipped = ahead * predicted.extent(1);
    double total = 0;
    for (int64_t i = skipped; i < predicted.size(); ++i) {
      total += std::pow(predicted.get(i - skipped) - concepts.get(i), 2);
    }
    return Tensor(DType::bf16, {}, {total / divisor});
  };
}

TEST(NormalizationCheck, NamesTheConceptLoss) {
  expect_pass(check_concept_loss(squared_error(5), {.expected = "equation"}));
  EXPECT_EQ(check_concept_loss(squared_error(5 * 32), {}).summary,
            "this is Algorithm 1, Eq. 22 ÷ 32 (`algorithm`)");
  expect_failure(check_concept_loss(squared_error(5 * 4096), {.expected = "equation"}),
                 "Eq. 22 ÷ 4096 (`element`, not `equation`)");
  expect_failure(check_concept_loss(squared_error(6), {}), "divided by M, not M − 1");
  expect_failure(check_concept_loss(squared_error(6, 0), {}), "against concept m");
  expect_failure(check_concept_loss(squared_error(0.5), {}), "no known normalisation");
  EXPECT_REJECTED(check_concept_loss(squared_error(5), {.segments = 5}), "do not divide");
}

TEST(NormalizationCheck, NamesTheVqLoss) {
  const LossFunction released = [](const Tensor& concepts, const Tensor& codebook) {
    const std::unique_ptr<Tape> tape = fp64_tape();
    const Var c = tape->input(concepts, false);
    const Var e = tape->input(codebook, false);
    return value_of(vq_loss(c, e, assign(c, e), Normalization::element, 0.25).mean());
  };
  expect_failure(check_vq_loss(released, {64, 4, 8, "algorithm"}),
                 "mean over elements, with a commitment term of 0.25");
  expect_pass(check_vq_loss(released, {64, 4, 8, "element"}));
}

TEST(Comparison, PassesAnotherHonestModelAndExplainsAWrongOne) {
  const Model model = toy::model(toy::recipe("released"));
  const std::vector<Batch> batches{{toy::tokens(14)}};
  const auto judged = [&](const Settings& changes, const Slips& slips) {
    const Model other{Config::from(model.config.settings().with(changes)), model.weights};
    return compare(model, batches,
                   evaluate(other, batches, "total", slips,
                            model_tape(PrecisionClass::fp32, DType::fp32, kHonestModels + 1)));
  };
  expect_pass(judged({}, {}));
  const CheckResult unshifted = judged({}, {.route_lead = 3, .route_layer = 0});
  expect_failure(unshifted, "decoder.1 is");
  expect_failure(unshifted, "concept module is not shifted in decoder layer 0");
  expect_failure(judged({}, {.ncp_moves_targets = true}), "lost the stop-gradient on its targets");
  expect_failure(judged({{"window", int64_t{4}}}, {}), "with window=4");
  expect_failure(judged({{"ncp_normalization", std::string("algorithm")}}, {}),
                 "with ncp_normalization=algorithm");
  EXPECT_REJECTED(compare(model, batches, {{{"logit", Tensor()}}}), "does not have logit");
}

}  // namespace
}  // namespace assay::ncp
