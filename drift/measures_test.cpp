// Drift, the ranking and the axis statistic.
#include "assay/core/median.h"
#include "assay/drift/axis.h"
#include "assay/drift/drift.h"
#include "assay/drift/ranking.h"
#include "assay/drift/testing.h"

namespace assay::pace::drift {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

Drift drift_of(const Synthetic& model, const std::string& text) {
  const Layer layer({model.call()});
  const Scheme scheme = Scheme::parse(text);
  SchemeResult result;
  summarise({measure_drift(layer, {scheme, scheme.unranked_format(layer.model)})}, 0, result);
  return result.drift;
}

// With k = q = (1, 0) and β = 1, the first row of the state, and the output, are v.
Layer one_write(const std::vector<double>& v) {
  const Tensor key(DType::fp32, {1, 1, 2}, {1, 0});
  return Layer({{{{"q", key},
                  {"k", key},
                  {"v", Tensor(DType::fp32, {1, 1, std::ssize(v)}, v)},
                  {"beta", Tensor(DType::fp32, {1, 1}, {1})}},
                 {}}});
}

TEST(Drift, ByHand) {
  // The scale is 1, so the row becomes 7, 1, 2, 0. The last column says nothing.
  const Layer layer = one_write({7, 1.25, 2.25, 0});
  const Scheme scheme = Scheme::parse("int4:axis=value,group=4,period=1,key_bits=32,value_bits=32");
  const LayerDrift drift = measure_drift(layer, {scheme, scheme.unranked_format(layer.model)});
  EXPECT_THAT(drift.by_token.frobenius, ElementsAre(DoubleNear(std::sqrt(0.125 / 55.625), 1e-15)));
  EXPECT_THAT(drift.by_token.column, ElementsAre(DoubleNear(0.25 / 2.25, 1e-7)));
  EXPECT_EQ(drift.output, 0);

  const Scheme buffered = Scheme::parse("fp32:value_bits=4");
  EXPECT_NEAR(measure_drift(layer, {buffered}).output, std::sqrt(0.125 / 55.625), 1e-15);
}

TEST(Drift, TakesTheMedianOverLayersAndTheMeanOverDecodedTokens) {
  SchemeResult result;
  summarise({{{{9, 1, 4}, {0, 0, 1}}, 5}, {{{9, 2, 0}, {0, 1, 1}}, 7}, {{{9, 8, 6}, {0, 3, 1}}, 1}},
            1, result);
  EXPECT_THAT(result.by_token.frobenius, ElementsAre(9, 2, 4));
  EXPECT_EQ(result.drift.frobenius, 3);
  EXPECT_EQ(result.drift.column, 1);
  EXPECT_EQ(result.drift.output, 5);
  EXPECT_EQ(result.by_layer[2].frobenius, 7);
  EXPECT_EQ(median_of(std::vector<float>{4, 1, 8, 2}), 3);
}

TEST(Drift, FallsAsThePeriodGrows) {
  Drift shorter{INFINITY, INFINITY, INFINITY};
  for (const int period : {1, 2, 4, 8, 16, 32}) {
    const Drift drift = drift_of({.tokens = 256}, fmt::format("int4:period={}", period));
    EXPECT_LT(drift.frobenius, shorter.frobenius) << period;
    EXPECT_LT(drift.column, shorter.column) << period;
    EXPECT_LT(drift.output, shorter.output) << period;
    shorter = drift;
  }
}

TEST(Drift, OfAFloatingStateIsAFewOfItsRoundoffs) {
  for (const DType type : {DType::fp32, DType::bf16}) {
    const double drift = drift_of({}, std::string(name_of(type))).frobenius;
    EXPECT_GT(drift, unit_roundoff(type) / 2);
    EXPECT_LT(drift, unit_roundoff(type) * 8);
  }
}

TEST(Drift, TheTwoMeasuresRankTheAxesOppositelyUnderAnOutlierColumn) {
  const Drift key = drift_of({.outlier = 100}, "int4:value_bits=16");
  const Drift value = drift_of({.outlier = 100}, "int4:value_bits=16,axis=value");
  EXPECT_GT(key.frobenius, value.frobenius);
  EXPECT_LT(key.column, value.column);
}

TEST(Drift, OfAStateThatOverflowsIsInfinite) {
  const Layer layer = one_write({3.4e38, 1});
  EXPECT_EQ(measure_drift(layer, {Scheme::parse("bf16")}).by_token.frobenius[0], INFINITY);
}

TEST(RetainedError, ByHand) {
  EXPECT_NEAR(retained_error(3, std::log(0.5), 1), 4, 1e-14);
  EXPECT_NEAR(retained_error(15, std::log(0.5), 2), 16, 1e-14);
  EXPECT_EQ(retained_error(1, 0, 8), 1e4);
}

// A tiny β leaves the delta rule no contraction of its own.
TEST(RetainedError, IsWhatTheModelSaysWhereItsAssumptionsHold) {
  Synthetic model{.tokens = 1024, .log_gates = {-0.01, -0.03, -0.1, -1}, .beta = 1e-3};
  const Ranker ranker(Scheme::parse("pace-4-8:fp32_scales=true"));
  const Layer layer({model.call()});
  const LayerScores scores = score_layer(layer, ranker);
  const auto measured = measure_retained_errors(layer, ranker);
  for (size_t head = 0; head < measured.size(); ++head)
    EXPECT_NEAR(measured[head].value() / scores.heads[head].retained_error, 1, 0.15) << head;

  model.log_gates = {-1e-4, -1e-4};
  model.beta = 1;
  const Layer operationing({model.call()});
  EXPECT_LT(measure_retained_errors(operationing, ranker)[0].value(),
            score_layer(operationing, ranker).heads[0].retained_error / 10);
}

TEST(Ranking, WidensTheHeadsThatForgetSlowest) {
  const Layer layer({Synthetic{}.call()});
  const auto top = [&](const char* text) {
    const Scheme scheme = Scheme::parse(text);
    return top_heads(scheme, layer.model, score_layer(layer, Ranker(scheme)));
  };
  EXPECT_THAT(top("pace-4-8"), ElementsAre(2));
  EXPECT_THAT(top("pace-4-8:wide_count=2"), ElementsAre(2, 3));
  EXPECT_THAT(top("pace-4-8:ranking=reversed"), ElementsAre(0));
  EXPECT_THAT(top("pace-4-8:ranking=authors"), ElementsAre(2));
  EXPECT_EQ(Ranker(Scheme::parse("pace-4-8:ranking=authors")),
            Ranker(Scheme::parse("pace-4-8:axis=value,period=256")));
}

TEST(Ranking, WidensTheRowsOfTheLargestKeyChannels) {
  TensorMap inputs = Synthetic{}.inputs(0);
  Tensor& k = inputs["k"];
  for (int64_t i = 0; i < k.size(); ++i) {
    // Channel 5 of the first key head, and channel 9 of the second.
    if (i % 128 == 5 || i % 128 == 64 + 9) k.set(i, 6 * k.get(i));
  }
  const Layer layer({{inputs, {{"l2norm", true}}}});
  const Scheme scheme = Scheme::parse("damp-4:wide_count=1");
  const StateFormat format = ranked_format(scheme, layer.model, score_layer(layer, Ranker(scheme)));
  for (int64_t head = 0; head < 4; ++head) {
    std::vector<int> expected(64, 4);
    expected[head < 2 ? 5 : 9] = 8;
    EXPECT_EQ(format.row_bits(head), expected);
  }
}

TEST(AxisStatistic, ByHand) {
  // The only row that is not zero has max/RMS 4/√12.5, and both columns have √2.
  const AxisResult result = measure_axis(one_write({3, 4}), 0);
  EXPECT_EQ(result.group, 2);
  EXPECT_NEAR(result.ratios[0], 0.8, 1e-15);
  EXPECT_THAT(result.states[0].values(), ElementsAre(3, 4, 0, 0));
  EXPECT_EQ(measure_axis(one_write({0, 0}), 0).ratios[0], 1);
}

TEST(AxisStatistic, OnlyPermutingUDestroysAnOutlierColumn) {
  Synthetic model{.tokens = 256, .log_gates = {-0.003, -0.003}, .value_dim = 64, .beta = 0.1};
  for (const double ratio : measure_axis(Layer({model.call()}), 0).ratios)
    EXPECT_NEAR(ratio, 1, 0.1);
  model.outlier = 10;
  const auto [state, u_permuted, k_permuted] = measure_axis(Layer({model.call()}), 0).ratios;
  EXPECT_GT(state, 1.5);
  EXPECT_LT(u_permuted, 1.25);
  EXPECT_GT(k_permuted, 1.5);
}

}  // namespace
}  // namespace assay::pace::drift
