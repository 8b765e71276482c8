#include "assay/reference/pace/state_problem.h"

#include "assay/core/testing.h"
#include "assay/reference/pace/testing.h"

namespace assay::pace {
namespace {

using namespace std::string_literals;

TEST(StateProblem, BothLayoutsGiveTheSameValuesForEveryWidth) {
  const Settings packed{{"layout", "packed"s}};
  const Settings sizes{{"heads", int64_t{3}}, {"key_dim", int64_t{15}}, {"value_dim", int64_t{5}}};
  const Tensor wide(DType::boolean, {3}, {0, 1, 0});
  const TensorMap inputs{{"state", samples::normal(Random(1), {2, 3, 15, 5})}, {"wide", wide}};
  for (int64_t bits = 2; bits <= 8; ++bits) {
    for (const std::string& axis : kAxisNames) {
      for (const std::string& grid : {"symmetric"s, "affine"s}) {
        const Settings options{
            {"bits", bits}, {"group", int64_t{5}}, {"axis", axis}, {"grid", grid}};
        TensorMap plain = quantize(StateProblem::to_quantize(inputs, options));
        TensorMap bytes = quantize(StateProblem::to_quantize(inputs, options, packed));
        const std::vector<double> values = plain.extract("dequantized").mapped().values();
        plain["wide"] = bytes["wide"] = wide;
        for (const StateProblem& back :
             {StateProblem::to_dequantize(plain, options),
              StateProblem::to_dequantize(bytes, options.with(sizes), packed)}) {
          EXPECT_EQ(dequantize(back).at("dequantized").values(), values) << to_string(options);
        }
      }
    }
  }
}

TEST(StateProblem, SaysWhatIsWrong) {
  const Settings packed{{"layout", "packed"s}};
  const Tensor state(DType::fp32, {1, 2, 64, 48});
  const auto with = [&](const TensorMap& more, const Settings& options,
                        const Settings& conventions = {}) {
    TensorMap inputs = more;
    inputs.emplace("state", state);
    StateProblem::to_quantize(inputs, options, conventions);
  };
  EXPECT_REJECTED(with({}, {{"axis", "value"s}}), "group size 64 does not divide the value axis");
  EXPECT_REJECTED(with({{"wide", Tensor(DType::boolean, {16})}}, {}), "chosen for another model");
  EXPECT_REJECTED(with({{"wide", Tensor(DType::boolean, {2, 64})}}, {}), "wide names rows");
  EXPECT_REJECTED(with({{"state", Tensor(DType::int8, {64, 64})}}, {}), "state is int8");
  EXPECT_REJECTED(with({{"state", Tensor(DType::fp32, {64})}}, {}), "[..., K, V]");
  EXPECT_REJECTED(with({}, {{"grid", "dsq"s}}, packed), "the packed layout has no dsq");
  EXPECT_REJECTED(with({}, {}, {{"layout", "tight"s}}), "tight");

  TensorMap stored = quantize(StateProblem::to_quantize({{"state", state}}, {}));
  stored.erase("dequantized");
  EXPECT_REJECTED(StateProblem::to_dequantize(stored, {{"group", int64_t{32}}}),
                  "scales is fp16 of shape");
  EXPECT_REJECTED(
      StateProblem::to_dequantize({{"packed", Tensor(DType::uint8, {1, 16})}}, {}, packed),
      "needs the option heads");
}

}  // namespace
}  // namespace assay::pace
