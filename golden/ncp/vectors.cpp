#include "assay/golden/ncp/vectors.h"

#include <stdexcept>

#include "assay/core/error.h"
#include "assay/core/random.h"
#include "assay/properties/ncp/operation.h"

namespace assay::golden {
namespace {

using ncp::Kind;
using ncp::Operation;

// The checker's families are free to change, and published vectors are not. So these are drawn
// here.
struct Design {
  std::vector<std::string> ops;  // Each with its backward pass.
  const char* name;
  const char* fault;
  const char* reason;
  Settings options{};
  double offset = 0;     // Of activations and logits.
  double amplitude = 1;  // Likewise.
  DType dtype = DType::bf16;
  int64_t codewords = 5;
};

// At a span of 4, these documents make 2 + 0 + 0 + 3 concepts.
const Integers kOffsets{0, 9, 9, 11, 24};

Tensor drawn(const ncp::Input& input, const ncp::Problem& problem, const Design& design) {
  DType dtype = ncp::is_updated(input.kind) || input.axes.empty() ? DType::fp32 : design.dtype;
  if (ncp::is_integral(input.kind))
    dtype = input.kind == Kind::labels ? DType::int64 : DType::int32;
  Tensor tensor(dtype, problem.shape_of(input.axes));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const Random random = Random(1)[design.name][input.name][i];
    double value = random.normal();
    if (input.kind == Kind::rows || input.kind == Kind::logits) {
      value = design.offset + design.amplitude * value;
    } else if (input.kind == Kind::labels) {
      value = static_cast<double>(i % 5 == 3 ? ncp::kIgnoredLabel : random.below(problem['V']));
    } else if (input.kind == Kind::index) {
      value = static_cast<double>(random.below(problem['N']));
    } else if (input.kind == Kind::squares) {
      value *= value;
    } else if (input.kind != Kind::upstream) {
      value = value / 4 + (input.kind == Kind::gain ? 1 : 0);
    }
    tensor.set(i, value);
  }
  return tensor;
}

Vector vector_of(const Operation& operation, const Design& design) {
  const ncp::Problem problem{.call = {},
                             .sizes = {{'T', kOffsets.back()},
                                       {'M', 5},
                                       {'d', 8},
                                       {'S', 2},
                                       {'N', design.codewords},
                                       {'w', 4},
                                       {'V', 11},
                                       {'J', 3},
                                       {'H', 2},
                                       {'c', 4},
                                       {'R', 6},
                                       {'C', 9}}};
  Call call{.options = design.options};
  for (const ncp::Input& input : operation.inputs) {
    call.inputs[input.name] = drawn(input, problem, design);
  }
  if (operation.packing != ncp::Packing::none) {
    call.inputs["cu_seqlens"] = ncp::tensor_of(kOffsets, DType::int32);
  }
  return {operation.name, design.name, design.fault, design.reason, {parse(operation, call).call}};
}

std::vector<Design> designs() {
  const char* const joined = "work that does not restart at each document";
  const char* const packed = "The documents have 9, 0, 2 and 13 tokens.";
  const char* const padded = "padding that scores 0, or a softmax without its maximum";
  const char* const low = "Every logit is near -110, and their number is odd.";
  const Settings span{{"span", int64_t{4}}};
  const Settings segments{{"segments", int64_t{2}}, {"normalization", std::string("algorithm")}};
  return {{{"pool", "shift", "inject"}, "packed", joined, packed, span},
          {{"concept_loss"}, "packed", joined, packed, span.with(segments)},
          {{"cross_entropy", "head_loss"}, "packed", joined, packed, {{"ahead", int64_t{2}}}},
          {{"norm_rope"}, "packed", joined, packed, {{"per_head", true}}},
          {{"attention"}, "packed", joined, packed, {{"window", int64_t{5}}}},
          {{"assign"},
           "offset",
           "an expanded square that cancels, or an index held in bf16",
           "Points and 300 codewords lie near 3000.",
           {},
           3000,
           1,
           DType::fp32,
           300},
          {{"mixture", "cross_entropy"}, "negative", padded, low, {}, -110},
          {{"mixture"}, "raw", "a softmax in the released recipe", "raw is on.", {{"raw", true}}},
          {{"vq_loss"},
           "released",
           "a commitment term that is missing, or has a gradient",
           "The loss is a mean over elements, with a commitment of 0.25.",
           {{"normalization", std::string("element")}, {"commitment", 0.25}}},
          {{"irc"}, "softmax", "an ignored softmax", "softmax is on.", {{"softmax", true}}},
          {{"irc", "crc", "attn_res", "swiglu"},
           "fp32",
           "another activation, or another norm",
           "In fp32 an approximation shows.",
           {},
           0,
           1,
           DType::fp32},
          {{"rms_norm", "layer_norm"},
           "epsilon",
           "ε in the wrong place",
           "The mean square is about ε.",
           {},
           0,
           1e-3},
          {{"muon"},
           "step",
           "another iteration, scale or momentum",
           "The matrix is 6 by 9.",
           {{"rate", 0.5}},
           0,
           1,
           DType::fp32},
          {{"adamw"},
           "step",
           "a wrong bias correction or decay",
           "It is the third step.",
           {{"rate", 0.5}, {"step", int64_t{3}}}}};
}

std::optional<ncp::Problem> problem_for(const Operation& operation, const Call& call) try {
  return parse(operation, call);
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace

std::vector<Vector> ncp_vectors() {
  std::vector<Vector> vectors;
  for (const Design& design : designs()) {
    for (const std::string& op : design.ops) {
      for (const Operation& operation : ncp::operations()) {
        if (operation.name != "ncp." + op + (operation.is_backward ? "_backward" : "")) continue;
        vectors.push_back(vector_of(operation, design));
      }
    }
  }
  return vectors;
}

Results solve_ncp_precisely(const Calls& calls) {
  for (const Operation& operation : ncp::operations()) {
    if (const auto problem = problem_for(operation, calls.front())) {
      return {solve(operation, *problem, *ncp::precise_tape())};
    }
  }
  throw std::logic_error("no operation of NCP takes these inputs");
}

}  // namespace assay::golden
