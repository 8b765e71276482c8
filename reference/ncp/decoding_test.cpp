#include "assay/reference/ncp/decoding.h"

#include "assay/core/testing.h"
#include "assay/reference/ncp/drafting.h"
#include "assay/reference/ncp/testing.h"

namespace assay::ncp {
namespace {

TEST(Decoding, TokenByTokenEqualsOnePass) {
  const Integers tokens = toy::tokens(18);
  for (const Settings& options : toy::variants()) {
    const Model model = toy::model(options);
    Decoding decoding(model);
    std::vector<Tensor> rows;
    for (const int64_t token : tokens) rows.push_back(decoding.feed({token}));
    EXPECT_LT(toy::distance(concatenate(rows), evaluate(model, {{tokens}}).outputs.at("logits")),
              1e-12)
        << to_string(options);
  }
}

TEST(Decoding, TakesBackAnySuffix) {
  const Model model = toy::model(toy::recipe("released"));
  const Integers tokens = toy::tokens(13);
  const Tensor whole = evaluate(model, {{tokens}}).outputs.at("logits");
  for (int64_t kept = 0; kept < 10; ++kept) {
    Decoding decoding(model);
    decoding.feed({tokens.begin(), tokens.begin() + kept});
    decoding.feed({1, 2, 3, 4, 5});
    decoding.keep(kept);
    const Tensor rest = decoding.feed({tokens.begin() + kept, tokens.end()});
    EXPECT_LT(toy::distance(rest, whole.slice(0, kept, 13)), 1e-12) << kept;
  }
  EXPECT_REJECTED(Decoding(model).keep(1), "cannot keep 1 of 0");
}

Drafter drafter_for(const Model& model, Draw draw) {
  return {.weights = draw_weights(drafter_parameters(model.config, 2), 3, draw), .layers = 2};
}

TEST(Drafter, HearsTheLatestConceptOnceItsGateIsOpen) {
  const Model model = toy::model();
  const auto hears = [&](Draw draw, int64_t fed) {
    Decoding target(model);
    target.feed(toy::tokens(fed));
    Drafter drafter = drafter_for(model, draw);
    const Tensor before = drafter.logits(target, 1);
    EXPECT_EQ(before.shape(), Shape({kLongestDraft, toy::kVocabulary}));
    drafter.weights["drafter.1.condition.norm"] = toy::normal({8}, 5);
    return !same_bits(before, drafter.logits(target, 1));
  };
  EXPECT_FALSE(hears(Draw::training, 4));
  EXPECT_FALSE(hears(Draw::generic, 3));
  EXPECT_TRUE(hears(Draw::generic, 4));
}

TEST(Drafter, SeesLaterMasksAndTheContext) {
  const Model model = toy::model();
  Drafter drafter = drafter_for(model, Draw::training);
  Decoding target(model);
  target.feed({5, 6});
  for (const char* name : {"drafter.mask", "drafter.context"}) {
    const Tensor before = drafter.logits(target, 1).slice(0, 0, 1);
    drafter.weights[name] = toy::normal(drafter.weights[name].shape(), 5);
    EXPECT_GT(toy::distance(before, drafter.logits(target, 1).slice(0, 0, 1)), 1e-3) << name;
  }
}

TEST(Speculation, GivesTheTargetsOwnTokens) {
  const Model model = toy::model(toy::recipe("released"));
  const Drafter drafter = drafter_for(model, Draw::generic);
  const Proposer propose = [&](const Decoding& target, int64_t last) {
    return greedy_choices(drafter.logits(target, last));
  };
  for (const int64_t length : {1, 6}) {
    const Integers prompt = toy::tokens(length);
    EXPECT_EQ(speculate(model, propose, prompt, 15).tokens, generate(model, prompt, 15));
  }
}

TEST(Speculation, CountsTheCorrectionOrTheBonus) {
  const Model model = toy::model();
  const Integers truth = generate(model, {3}, 16);
  // Drafts of four, of which the first `right` are.
  for (const int64_t right : {0, 1, 2, 3, 4}) {
    const Proposer propose = [&](const Decoding& target, int64_t /*last*/) {
      Integers draft(truth.begin() + target.length(), truth.begin() + target.length() + 4);
      if (right < 4) draft[right] = (draft[right] + 1) % toy::kVocabulary;
      return draft;
    };
    const Speculation result = speculate(model, propose, {3}, 3 * (right + 1));
    EXPECT_EQ(result.tokens, Integers(truth.begin(), truth.begin() + 3 * (right + 1)));
    EXPECT_EQ(result.mean_acceptance_length(), right + 1);
  }
}

}  // namespace
}  // namespace assay::ncp
