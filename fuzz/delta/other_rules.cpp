#include "assay/fuzz/delta/other_rules.h"

#include <cmath>
#include <numeric>

#include "assay/core/random.h"
#include "assay/fuzz/tolerances.h"
#include "assay/properties/delta/prefill.h"

namespace assay::fuzz {
namespace {

using Cases = std::vector<RuleCase>;
using Accepts = decltype(RuleCase::accepts);
// An element, from its own random number and its head.
using Draw = std::function<double(Random, int64_t head)>;

struct Sizes {
  DType dtype;
  Integers lengths;
  int64_t key_heads = 1;
  int64_t value_heads = 1;
  int64_t dim = 128;
  bool packed = true;
};

// A tensor with no Draw is left out.
struct Inputs {
  Draw q, k, v, beta;
  Draw g{};
  Draw state{};
  bool unit_q = true;
  bool unit_k = true;
  Settings options{};
};

Draw normal() {
  return [](Random random, int64_t) { return random.normal(); };
}

Draw uniform(double low, double high) {
  return [=](Random random, int64_t) { return random.uniform(low, high); };
}

Draw mapped(double (*function)(double), const Draw& draw) {
  return [=](Random random, int64_t head) { return function(draw(random, head)); };
}

double softplus(double x) { return portable::log(1 + portable::exp(x)); }

Tensor drawn(Random random, DType dtype, const Shape& shape, const Draw& draw, bool unit = false) {
  Tensor tensor(dtype, shape);
  std::vector<double> row(contiguous_strides(shape)[1]);
  for (int64_t index = 0; index < shape[0] * shape[1]; ++index) {
    for (int64_t i = 0; i < std::ssize(row); ++i) row[i] = draw(random[index][i], index % shape[1]);
    if (unit) {
      const double length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
      for (double& x : row) x /= length;
    }
    tensor.write(index * std::ssize(row), row);
  }
  return tensor;
}

Call call_of(Random random, const Sizes& s, const Inputs& in) {
  std::vector<double> offsets{0};
  for (const int64_t length : s.lengths) offsets.push_back(offsets.back() + length);
  const auto tokens = static_cast<int64_t>(offsets.back());
  const int64_t sequences = std::ssize(s.lengths);
  Call call{
      .inputs = {{"q", drawn(random["q"], s.dtype, {tokens, s.key_heads, s.dim}, in.q, in.unit_q)},
                 {"k", drawn(random["k"], s.dtype, {tokens, s.key_heads, s.dim}, in.k, in.unit_k)},
                 {"v", drawn(random["v"], s.dtype, {tokens, s.value_heads, s.dim}, in.v)},
                 {"beta", drawn(random["beta"], DType::fp32, {tokens, s.value_heads}, in.beta)}},
      .options = in.options};
  if (in.g) call.inputs["g"] = drawn(random["g"], DType::fp32, {tokens, s.value_heads}, in.g);
  if (in.state) {
    call.inputs["initial_state"] =
        drawn(random["state"], DType::fp32, {sequences, s.value_heads, s.dim, s.dim}, in.state);
  }
  if (s.packed || sequences > 1) {
    call.inputs["cu_seqlens"] = Tensor(DType::int64, {sequences + 1}, offsets);
    if (!s.packed) call.options.set("dense", true);
  }
  return call;
}

Accepts relatively_within(double limit) {
  return [=](const std::string&, const Tensor& result, const Tensor& truth) {
    return relative_distance(result, truth) < limit;
  };
}

Cases fla_cases(uint64_t seed, const Accepts& accepts) {
  const auto gates = [](double divisor, double zeros) -> Draw {
    return [=](Random random, int64_t) {
      const double gate = portable::log(portable::sigmoid(random.uniform())) / divisor;
      return random["mask"].uniform() < zeros ? 0 : gate;
    };
  };
  const Draw beta = mapped(portable::sigmoid, uniform(0, 1));
  Cases cases;
  const auto add = [&](const Sizes& sizes, const Inputs& inputs) {
    cases.push_back({call_of(Random(seed)[std::ssize(cases)], sizes, inputs), accepts});
  };
  const auto dense = [&](const Integers& lengths, int64_t heads, int64_t group, int64_t dim,
                         double scale, const Draw& g, bool l2norm = false) {
    const Draw unit = uniform(0, 1);
    const Settings options{{"scale", scale}, {"l2norm", l2norm}};
    add({DType::fp16, lengths, heads, heads * group, dim, false},
        {unit, unit, unit, beta, g, uniform(0, 0), !l2norm, !l2norm, options});
  };
  const auto packed = [&](const Integers& lengths, int64_t dim, double zeros) {
    add({DType::fp16, lengths, 1, 1, dim},
        {normal(), normal(), normal(), beta, gates(1, zeros), normal(), false});
  };
  dense({63}, 1, 1, 64, 1, gates(1, 0));
  packed({15}, 60, 0);
  dense({500, 500}, 1, 1, 60, 1, gates(1, 0));
  dense({1000}, 1, 1, 64, 0.1, gates(1, 0.5));
  dense({1024}, 1, 1, 100, 1, gates(0.1, 0));
  dense({1024}, 1, 1, 64, 1, gates(0.01, 0));
  dense({1024}, 1, 1, 128, 0.1, gates(1, 0), true);
  dense({1500}, 1, 1, 128, 0.1, gates(10, 0));
  dense({256}, 2, 4, 64, 1, gates(1, 0));
  packed({256, 244, 500}, 64, 0.5);
  packed({15, 85, 200, 900, 800}, 100, 0);
  return cases;
}

bool fla_ci_accepts(const std::string& /*tensor*/, const Tensor& result, const Tensor& truth) {
  return relative_distance(result, truth) < 0.01 || largest_difference(result, truth) <= 0.3;
}

bool flashinfer_accepts(DType dtype, const std::string& tensor, const Tensor& result,
                        const Tensor& truth) {
  const bool is_state = tensor == "final_state";
  if (dtype == DType::bf16) {
    return is_state ? within_sum(result, truth, 5e-3, 1e-3) : within_sum(result, truth, 1e-2, 1e-2);
  }
  return is_state ? within_sum(result, truth, 1e-3, 1e-4) : within_sum(result, truth, 2e-3, 1e-3);
}

Cases flashinfer_cases(uint64_t seed) {
  const Draw small = uniform(-0.25, 0.25);
  const Draw fraction = uniform(0, 1);
  const Draw decay = mapped(portable::log, uniform(0x1p-24, 1));
  Cases cases;
  const auto add = [&](const Sizes& sizes, const Draw& beta, const Draw& g, bool unscaled) {
    Inputs inputs{small, small, small, beta, g, {}, false};
    if (unscaled) inputs.options.set("scale", 1.0);
    cases.push_back({call_of(Random(seed)[std::ssize(cases)], sizes, inputs),
                     std::bind_front(flashinfer_accepts, sizes.dtype)});
  };
  add({DType::fp16, {64}}, fraction, decay, true);
  add({DType::fp16, {64, 111, 192}}, uniform(0.99, 1), mapped(portable::log, uniform(0.99, 1)),
      true);
  add({DType::bf16, {128}, 2, 4}, fraction, decay, true);
  add({DType::fp16, {121}, 2, 8}, uniform(1, 1), decay, false);
  add({DType::fp16, {91}, 2, 6}, fraction, decay, true);
  add({DType::bf16, {256, 256}}, fraction, {}, false);
  add({DType::fp16, {511, 501}}, fraction, {}, true);
  add({DType::fp16, {31, 63, 93, 123, 150, 500}}, fraction, decay, true);
  // A second call that starts from the state of a first.
  for (const auto& [first, second] : {std::pair{61, 128}, std::pair{128, 61}}) {
    add({DType::fp16, {first}}, fraction, decay, true);
    const Tensor state =
        delta::prefill_operation().reference({cases.back().call}).front().at("final_state");
    add({DType::fp16, {second}}, fraction, decay, true);
    cases.back().call.inputs["initial_state"] = state.to(DType::fp32);
  }
  return cases;
}

Cases flashqla_cases(uint64_t seed) {
  Cases cases;
  const auto add = [&](const Sizes& sizes, const Draw& state) {
    const Random random = Random(seed)[std::ssize(cases)];
    // The first head never forgets. The others mostly do so within two tokens.
    const Draw gates = [=](Random own, int64_t head) {
      const double rate = head + 1 == sizes.value_heads ? 16 : random[head].uniform(0, 16);
      return head == 0 ? 0 : -rate * softplus(own.normal() / 2 + 1);
    };
    const Draw beta = mapped(portable::sigmoid, normal());
    cases.push_back({call_of(random, sizes, {normal(), normal(), normal(), beta, gates, state}),
                     relatively_within(0.02)});
  };
  add({DType::bf16, {47, 81}, 4, 4}, normal());
  add({DType::bf16, {5, 31, 12, 1, 20, 27}, 4, 4}, normal());
  add({DType::bf16, {211}, 2, 8}, normal());
  add({DType::bf16, {410, 431, 294}, 1, 2}, {});
  add({DType::bf16, {4096}, 1, 2, 128, false}, normal());
  return cases;
}

Cases ggml_cases(uint64_t seed) {
  Cases cases;
  const auto add = [&](const Sizes& sizes, double least_gate) {
    const Draw signed_unit = uniform(-1, 1);
    const Inputs inputs{
        signed_unit, signed_unit, uniform(-0.3, 5), uniform(0, 1), uniform(least_gate, -1e-4),
        signed_unit};
    cases.push_back({call_of(Random(seed)[std::ssize(cases)], sizes, inputs),
                     relatively_within(std::sqrt(1e-7))});
  };
  add({DType::fp32, {1}, 4, 4, 128, false}, -20);
  add({DType::fp32, {4, 4}, 2, 4, 64, false}, -20);
  add({DType::fp32, {65}, 2, 2, 64, false}, -20);
  add({DType::fp32, {257}, 1, 3, 128, false}, -20);
  add({DType::fp32, {2048}, 1, 2, 128, false}, -20);
  add({DType::fp32, {200}, 2, 2, 64, false}, -0.05);
  add({DType::fp32, {300, 300}, 2, 4, 128, false}, -0.05);
  return cases;
}

Cases trials_of(uint64_t seed, int trials, const Sizes& sizes, const Inputs& inputs,
                const Accepts& accepts) {
  Cases cases(trials);
  for (int i = 0; i < trials; ++i) cases[i] = {call_of(Random(seed)[i], sizes, inputs), accepts};
  return cases;
}

Cases flashinfer_bench_cases(uint64_t seed) {
  const Draw gates = [](Random random, int64_t) { return -softplus(random.normal()); };
  return trials_of(
      seed, 3, {DType::bf16, {100, 37}, 2, 4},
      {normal(), normal(), normal(), mapped(portable::sigmoid, normal()), gates, normal()},
      [](const std::string&, const Tensor& result, const Tensor& truth) {
        return within_either(result, truth, 1e-2);
      });
}

Cases kernelbench_cases(uint64_t seed) {
  const Draw unit = uniform(0, 1);
  return trials_of(seed, 5, {DType::bf16, {256}, 2, 2, 64, false},
                   {unit, unit, unit, unit, mapped(portable::log, uniform(0x1p-24, 1)), unit},
                   [](const std::string&, const Tensor& result, const Tensor& truth) {
                     return within_sum(result, truth, 1e-2, 1e-2);
                   });
}

}  // namespace

// Each rule models a project's forward tests, with fewer heads and sequences. The commits are not
// known to be those of a release.
//
// fla, fla-ci: the comparison of fla-core 0.6.2; the limit and the inputs of
//   tests/ops/test_gated_delta.py at 0315a70, where the gate's divisor starts at 0.1 and only the
//   recurrent kernel gets grouped heads.
// flashinfer: tests/gdn/test_prefill_delta_rule.py at 00655e3.
// flashqla: tests/test_gdr_unit.py at 08a4292.
// ggml: test-backend-ops.cpp in the source release of llama-cpp-python 0.3.38.
// flashinfer-bench: the tolerance and trials of bench/config.py at 1039e39, on inputs of ours.
// kernelbench: the tolerance in public copies of its eval.py, of no known version, on inputs of
// ours.
std::vector<TestRule> other_prefill_rules() {
  constexpr PrecisionClass kTensorCore = PrecisionClass::tensor_core;
  // FLA makes its inputs contiguous first, so its kernels cannot misread strides.
  const std::set<std::string> fla{"chunks", "16-bit", "packed", "empty",
                                  "groups", "scale",  "l2norm"};
  const std::set<std::string> hopper{"chunks", "16-bit", "packed", "groups", "scale"};
  return {
      {"fla", fla, kTensorCore,
       [](uint64_t seed) { return fla_cases(seed, relatively_within(0.005)); }},
      {"fla-ci", fla, kTensorCore, [](uint64_t seed) { return fla_cases(seed, fla_ci_accepts); }},
      {"flashinfer", hopper, kTensorCore, flashinfer_cases},
      {"flashqla", hopper, kTensorCore, flashqla_cases},
      {"ggml", {"chunks", "groups"}, PrecisionClass::fp32, ggml_cases},
      {"flashinfer-bench",
       {"chunks", "16-bit", "packed", "groups"},
       kTensorCore,
       flashinfer_bench_cases},
      {"kernelbench", {"chunks", "16-bit"}, kTensorCore, kernelbench_cases},
  };
}

}  // namespace assay::fuzz
