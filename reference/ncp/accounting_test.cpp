#include "assay/reference/ncp/accounting.h"

#include <numbers>

#include "assay/core/testing.h"
#include "assay/reference/ncp/measures.h"
#include "assay/reference/ncp/testing.h"

namespace assay::ncp {
namespace {

TEST(Figures, FollowFromTheShapesAtFullSize) {
  const Config released = Config::from(toy::recipe("released"));
  const Account account = account_of(released);
  EXPECT_EQ(account.parameters, 8'938'363'793);
  EXPECT_EQ(account.block, 202'391'552);
  EXPECT_EQ(account.codebooks, 524'288);
  EXPECT_EQ(account.vq_adaptation, 17'305'600);
  EXPECT_EQ(account.parameter_blocks, 40);
  EXPECT_EQ(account.compute_blocks, 34);
  EXPECT_EQ(count_parameters(drafter_parameters(released, 5), {Group::conditioning}), 40'960);
}

TEST(Figures, TheAcceptanceLengthsAverageAsPublished) {
  const double plain = macro_average({6.351, 6.105, 5.432, 5.844});
  const double conditioned = macro_average({6.537, 6.240, 5.845, 6.099});
  EXPECT_NEAR(plain, 5.933, 5e-4);
  EXPECT_NEAR(conditioned, 6.180, 5e-4);
  EXPECT_NEAR(100 * (conditioned / plain - 1), 4.17, 5e-3);
}

TEST(Flops, AreItemised) {
  // Eight tokens make two concepts. A window of 3 sees 21 keys in all, and a full layer 36.
  const Flops flops = flops_per_token(toy::config({{"mtp", true}}), 8);
  const double block = 4 * 8 * 8 + 3 * 8 * 6;
  EXPECT_DOUBLE_EQ(flops.blocks, 6 * block * (3 + 2.0 / 4 + 2));
  EXPECT_DOUBLE_EQ(flops.attention, 6 * 2 * 8 * (3 * 21 + 2 * 36 + 2 * 3) / 8.0);
  EXPECT_DOUBLE_EQ(flops.head, 6 * 23 * 8);
  EXPECT_DOUBLE_EQ(flops.mtp, 6 * (2 * 8 * 8 + block + 23 * 8 + 2 * 21));
  EXPECT_DOUBLE_EQ(flops.concept_path, (6 * 48 + 8 * 24) / 4.0);

  const auto irc = [](double n) { return 2 * 8 * n + n * n; };
  const auto crc = [&](double n) { return irc(n) + 8; };
  EXPECT_DOUBLE_EQ(flops.routing,
                   6 * (irc(4) + 2.25 * (irc(2) + irc(3)) + 2 * crc(3) + 2.5 * crc(2)));
  // Four sublayers choose from two sources each, and the encoder's last two from three.
  const Config baseline =
      toy::config({{"routing", std::string("attn_res")}, {"crc", std::string("none")}});
  EXPECT_DOUBLE_EQ(flops_per_token(baseline, 8).routing, 6 * 2 * 8 * (2.25 * 8 + 6));
}

TEST(Measures, WeighSourcesAndProblemsAlike) {
  EXPECT_DOUBLE_EQ(proxy_score({{"a", {1, 2, 3}}, {"b", {6}}}), 4);
  EXPECT_DOUBLE_EQ(pass_at_1({{true, false, false, false}, {true}}), 0.625);
  EXPECT_DOUBLE_EQ(choice_margin({3, 1, 1.5}, 1), 0.5);
  EXPECT_DOUBLE_EQ(choice_margin({3, 1, 1.5}, 0), -2);
  EXPECT_DOUBLE_EQ(bits_per_byte(12 * std::numbers::ln2, 4), 3);
  EXPECT_REJECTED(proxy_score({{"a", {}}}), "no trajectories from a");
  EXPECT_REJECTED(choice_margin({1, 2}, 2), "the right choice is 2");
}

TEST(Measures, ScoreOnlyTheSuffix) {
  const Tensor logits(DType::fp64, {3, 2}, {9, 0, 0, std::log(3.0), 5, 0});
  EXPECT_NEAR(suffix_nll(logits, {0, 1, 0}, 2), std::log(4.0), 1e-15);
  EXPECT_REJECTED(suffix_nll(logits, {0, 1, 0}, 3), "prompt_length is 3");
}

TEST(Measures, CompareTwoCurves) {
  const Curve baseline{{10, 4}, {100, 2}};
  EXPECT_DOUBLE_EQ(cost_multiplier(baseline, {{20, 3}, {80, 1}}), 2);
  EXPECT_REJECTED(cost_multiplier(baseline, {{20, 3}}), "never reaches");
  EXPECT_REJECTED(cost_to_reach({{2, 3}, {2, 1}}, 2), "does not rise");
}

}  // namespace
}  // namespace assay::ncp
