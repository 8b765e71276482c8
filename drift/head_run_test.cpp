#include "assay/drift/head_run.h"

#include "assay/drift/testing.h"
#include "assay/reference/delta/prefill.h"

namespace assay::pace::drift {
namespace {

using delta::PrefillProblem;
using ::testing::DoubleNear;
using ::testing::Pointwise;

Emulation emulation_of(const std::string& text, const Layer& layer, int64_t prompt = 0) {
  const Scheme scheme = Scheme::parse(text);
  return {scheme, scheme.unranked_format(layer.model), prompt};
}

// As delta::prefill gives them.
TensorMap emulate(const PrefillProblem& call, const std::string& text, int64_t prompt = 0) {
  const Layer layer({call});
  Tensor o(DType::fp64, call.output_shape());
  Tensor states(DType::fp64, call.state_shape());
  for (const Sequence& sequence : layer.sequences) {
    for (int64_t head = 0; head < call.value_heads; ++head) {
      HeadRun run(sequence, head, emulation_of(text, layer, prompt));
      for (int64_t token = call.boundaries[sequence.index]; run.advance(); ++token)
        o.write((token * call.value_heads + head) * call.value_dim, run.output());
      states.write((sequence.index * call.value_heads + head) * std::ssize(run.state()),
                   run.state());
    }
  }
  return {{"o", o}, {"final_state", states}};
}

void expect_close(const TensorMap& found, const TensorMap& expected, double limit = 1e-12) {
  for (const auto& [name, tensor] : expected)
    EXPECT_THAT(found.at(name).values(), Pointwise(DoubleNear(limit), tensor.values())) << name;
}

Tensor rounded(const Tensor& tensor, const StateShape& shape, const StateFormat& format) {
  Tensor result(DType::fp64, tensor.shape());
  std::vector<double> part(shape.size());
  for (int64_t i = 0; i < tensor.size() / shape.size(); ++i) {
    tensor.read(i * shape.size(), part);
    const std::vector<float> narrow(part.begin(), part.end());
    std::ranges::copy(format.dequantize(format.quantize(narrow, i), i), part.begin());
    result.write(i * shape.size(), part);
  }
  return result;
}

// The schedule again, from delta::prefill on the stretches between roundings.
TensorMap by_stretches(const TensorMap& inputs, const StateFormat& format,
                       const Integers& roundings) {
  const int64_t tokens = inputs.at("q").extent(0);
  std::vector<Tensor> outputs;
  TensorMap part;
  for (int64_t begin = 0, next = 0; begin < tokens; ++next) {
    const bool rounds = next < std::ssize(roundings);
    const int64_t end = rounds ? roundings[next] : tokens;
    for (const auto& [name, tensor] : inputs) part[name] = tensor.slice(0, begin, end);
    const TensorMap results = delta::prefill({part, {{"l2norm", true}}});
    outputs.push_back(results.at("o"));
    const Tensor& state = results.at("final_state");
    part["initial_state"] = rounds ? rounded(state, format.shape, format) : state;
    begin = end;
  }
  return {{"o", concatenate(outputs)}, {"final_state", part.at("initial_state")}};
}

// Each vector along the last axis.
Tensor rounded_vectors(const Tensor& tensor, int bits) {
  if (bits == kBf16Bits) return tensor.to(DType::bf16);
  const StateShape shape{1, tensor.shape().back()};
  return rounded(tensor, shape, {.shape = shape, .quantizer = {bits, shape.size(), Axis::value}});
}

TEST(HeadRun, WithRoundingOffIsThePlainRecurrenceForEveryPeriod) {
  TensorMap inputs = Synthetic{.tokens = 70, .key_dim = 6, .value_dim = 5}.inputs(1);
  inputs["cu_seqlens"] = Tensor(DType::int32, {3}, {0, 3, 70});
  inputs["initial_state"] =
      Synthetic{.tokens = 2, .value_dim = 30}.inputs(2).at("v").reshaped({2, 4, 6, 5});
  const PrefillProblem call(inputs, {{"l2norm", true}, {"scale", 0.7}});
  const TensorMap expected = delta::prefill(call);
  for (int period = 1; period <= 32; ++period) {
    const std::string off = "pace-4:state=fp64,key_bits=32,value_bits=32";
    expect_close(emulate(call, fmt::format("{},period={}", off, period)), expected);
  }
  expect_close(emulate(call, "fp32"), expected, 1e-5);
}

TEST(HeadRun, RoundsAtMultiplesOfThePeriodAndReadsBeforeIt) {
  const Synthetic model{.tokens = 19};
  const Layer layer({model.call()});
  for (const char* text :
       {"pace-4", "pace-4-8", "dsq", "damp-4", "damp-8:period=8,key_bits=8,value_bits=3"}) {
    SCOPED_TRACE(text);
    const Emulation emulation = emulation_of(text, layer);
    TensorMap inputs = model.inputs(0);
    inputs["k"] = rounded_vectors(inputs["k"], emulation.scheme.key_bits);
    inputs["v"] = rounded_vectors(inputs["v"], emulation.scheme.value_bits);
    expect_close(emulate(model.call(), text), by_stretches(inputs, emulation.format, {8, 16}));
  }
}

TEST(HeadRun, APromptIsRoundedEvery256TokensAndItsVectorsOnlyOnRequest) {
  const Synthetic model{.tokens = 275, .key_dim = 32, .value_dim = 4};
  const StateFormat format = emulation_of("int4", Layer({model.call()})).format;
  for (const int64_t exact : {0, 261}) {
    TensorMap inputs = model.inputs(0);
    for (const char* name : {"k", "v"}) {
      inputs[name] = concatenate({inputs[name].slice(0, 0, exact).to(DType::fp64),
                                  rounded_vectors(inputs[name].slice(0, exact, 275), 8)});
    }
    expect_close(emulate(model.call(), exact == 0 ? "int4:round_prompt=true" : "int4", 261),
                 by_stretches(inputs, format, {256, 264, 272}));
  }
}

TEST(HeadRun, RotatesOnlyTheWideHeads) {
  const PrefillProblem call = Synthetic{.tokens = 8}.call();
  const auto state = [&](const char* text, int64_t begin, int64_t end) {
    return emulate(call, text).at("final_state").slice(1, begin, end).values();
  };
  EXPECT_EQ(state("pace-4-8:rotate_wide=true", 0, 1), state("pace-4-8:rotate=true", 0, 1));
  EXPECT_NE(state("pace-4-8:rotate_wide=true", 0, 1), state("pace-4-8", 0, 1));
  EXPECT_EQ(state("pace-4-8:rotate_wide=true", 1, 4), state("pace-4-8", 1, 4));
}

TEST(HeadRun, AKeyThatTheModelNormalisedKeepsItsLength) {
  const TensorMap inputs = Synthetic{.tokens = 1}.inputs(0);
  const Layer layer({PrefillProblem(inputs, {})});
  HeadRun run(layer.sequences[0], 0, emulation_of("pace-4-8", layer));
  run.advance();
  double before = 0;
  double after = 0;
  for (int64_t i = 0; i < std::ssize(run.key()); ++i) {
    before += std::pow(inputs.at("k").get(i), 2);
    after += std::pow(run.key()[i], 2);
  }
  EXPECT_NEAR(after, before, 1e-10);
  EXPECT_NE(run.key()[0], inputs.at("k").get(0));
}

}  // namespace
}  // namespace assay::pace::drift
