#include "assay/reference/pace/schedule.h"

#include <numeric>

#include "assay/core/testing.h"
#include "assay/reference/pace/testing.h"

namespace assay::pace {
namespace {

using namespace samples;
using namespace std::string_literals;

void expect_agreement(const TensorMap& a, const TensorMap& b) {
  ASSERT_EQ(a.size(), b.size());
  for (const auto& [name, tensor] : a) {
    if (name == "o") {
      EXPECT_THAT(tensor.values(),
                  testing::Pointwise(testing::DoubleNear(1e-13), b.at(name).values()));
    } else {
      EXPECT_TRUE(same_bits(tensor, b.at(name))) << name;
    }
  }
}

TEST(Schedule, DoubleAgreesWithFiftyDigits) {
  const Settings coarse{{"grid", "affine"s}, {"key_bits", int64_t{4}}, {"value_bits", int64_t{16}}};
  for (const Settings& changes : {Settings{}, coarse.with({{"l2norm", true}})}) {
    const Settings options = small_options().with(changes);
    const PoolProblem prompt(Phase::prefill, with_pool(tokens(1, 11), options),
                             options.with({{"interval", int64_t{4}}}));
    TensorMap results = solve(prompt);
    expect_agreement(results, solve(prompt, {Solver::Kind::precise}));
    for (uint64_t token = 0; token < 7; ++token) {
      const PoolProblem step(Phase::decode, after(results, tokens(2 + token, 1)), options);
      results = solve(step);
      expect_agreement(results, solve(step, {Solver::Kind::precise}));
      EXPECT_EQ(results.at("held").get(0), (token + 1) % 3);
    }
  }
}

TEST(Schedule, APrefillIsACallForEachInterval) {
  const Settings options = small_options().with({{"interval", int64_t{4}}});
  const TensorMap all = tokens(1, 10);
  TensorMap results = with_pool({}, options);
  std::vector<Tensor> outputs;
  for (int64_t begin = 0; begin < 10; begin += 4) {
    TensorMap piece = all;
    for (const char* name : {"q", "k", "v", "beta", "g"})
      piece[name] = all.at(name).slice(0, begin, std::min<int64_t>(begin + 4, 10));
    results = solve({Phase::prefill, after(results, piece), options});
    outputs.push_back(results.at("o"));
  }
  results["o"] = concatenate(outputs);
  expect_agreement(results, solve({Phase::prefill, with_pool(all, options), options}));
}

TEST(Schedule, ACoarseKeyHasUnitLengthAndAZeroKeyStaysZero) {
  const Settings options = small_options().with({{"key_bits", int64_t{4}}, {"l2norm", true}});
  const auto stored_squares = [&](const Tensor& k) {
    TensorMap inputs = with_pool(tokens(1, 1), options);
    inputs["k"] = k;
    const TensorMap results = solve({Phase::decode, inputs, options});
    const std::vector<double> codes = results.at("keys").values();
    const double scale = results.at("key_scales").get(0);
    return scale * scale * std::inner_product(codes.begin(), codes.end(), codes.begin(), 0.0);
  };
  EXPECT_NEAR(stored_squares(normal(Random(3), {1, 1, 8}, 20)), 1, 0x1p-10);
  EXPECT_EQ(stored_squares(Tensor(DType::fp32, {1, 1, 8})), 0);
}

TEST(PoolProblem, SaysWhatIsWrong) {
  const auto solve_with = [](const TensorMap& changes, const Settings& options = {}) {
    TensorMap inputs = changes;
    inputs.merge(with_pool(tokens(1, 1), small_options()));
    solve({Phase::decode, inputs, small_options().with(options)});
  };
  const auto counts = [](double first, double second) {
    return TensorMap{{"held", Tensor(DType::int32, {2, 2}, {first, second, 0, 0})}};
  };
  EXPECT_REJECTED(solve_with({}, {{"group", int64_t{3}}}),
                  "group size 3 does not divide the key axis");
  EXPECT_REJECTED(solve_with({{"wide", Tensor(DType::boolean, {4})}}), "chosen for another model");
  EXPECT_REJECTED(solve_with({}, {{"period", int64_t{0}}}), "period is 0");
  EXPECT_REJECTED(solve_with({}, {{"period", int64_t{4}}}), "gates is fp32 of shape");
  EXPECT_REJECTED(solve_with({}, {{"key_bits", int64_t{12}}}), "key_bits is 12");
  EXPECT_REJECTED(solve_with({}, {{"grid", "dsq"s}}), "symmetric or affine");
  EXPECT_REJECTED(solve_with({}, {{"interval", int64_t{4}}}), "interval");
  EXPECT_REJECTED(solve_with({{"slots", Tensor(DType::int32, {1}, {2})}}), "the pool has 2 slots");
  EXPECT_REJECTED(solve_with(counts(3, 3)), "held is 3");
  EXPECT_REJECTED(solve_with(counts(1, 2)), "held differs");
  EXPECT_REJECTED(solve_with({{"pool", Tensor(DType::uint8, {2, 16})}}),
                  "belongs to the layout packed");
  EXPECT_REJECTED(solve({Phase::decode, tokens(1, 1), small_options()}), "the pool is missing");
  TensorMap two = with_pool(tokens(1, 2), small_options());
  two["slots"] = Tensor(DType::int32, {2}, {1, 1});
  EXPECT_REJECTED(solve({Phase::decode, two, small_options()}), "slots holds 1 twice");
}

}  // namespace
}  // namespace assay::pace
