#include "assay/golden/ncp/vectors.h"

#include <stdexcept>

#include "assay/core/error.h"
#include "assay/core/random.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/on_tape.h"
#include "assay/reference/input_checks.h"

namespace assay::golden {
namespace {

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
  int64_t codewords = 5;  // Or sequences.
  Settings optional{};    // The flags of its optional tensors.
};

// At a span of 4, these documents make 2 + 0 + 0 + 3 concepts.
const Integers kOffsets{0, 9, 9, 11, 24};

Tensor drawn(const TensorSpec& input, const Problem& problem, const Design& design) {
  Tensor tensor(input.type_for(design.dtype), problem.shape_of(input.axes));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const Random random = Random(1)[design.name][input.name][i];
    double value = random.normal();
    if (input.kind == Kind::activation || input.kind == Kind::logit) {
      value = design.offset + design.amplitude * value;
    } else if (input.kind == Kind::label) {
      value = static_cast<double>(i % 5 == 3 ? kIgnoredLabel : random.below(problem["V"]));
    } else if (input.kind == Kind::index) {
      value = static_cast<double>(random.below(problem["N"]));
    } else if (input.kind == Kind::positive) {
      value *= value;
    } else if (input.kind != Kind::upstream) {
      value = value / 4 + (input.kind == Kind::gain ? 1 : 0);
    }
    tensor.set(i, value);
  }
  return tensor;
}

Vector vector_of(const Operation& operation, const Design& design) {
  const Problem problem{.call = {},
                        .sizes = {{"T", kOffsets.back()},
                                  {"M", 5},
                                  {"d", 8},
                                  {"S", 2},
                                  {"N", design.codewords},
                                  {"w", 4},
                                  {"V", 11},
                                  {"J", 3},
                                  {"H", 2},
                                  {"G", 2},
                                  {"c", 4},
                                  {"R", 6},
                                  {"C", 9},
                                  {"W", 4},
                                  {"P", 3}}};
  Call call{.options = design.options};
  for (const TensorSpec& input : operation.tensors) {
    if (input.role == Role::output || input.kind == Kind::offsets ||
        !input.is_present(design.options.with(design.optional)))
      continue;
    call.inputs[input.name] = drawn(input, problem, design);
  }
  if (operation.packing) {
    call.inputs["cu_seqlens"] = tensor_of(kOffsets, DType::int32);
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
  return {
      {{"ncp.pool", "ncp.shift", "ncp.inject"}, "packed", joined, packed, span},
      {{"ncp.concept_loss"}, "packed", joined, packed, span.with(segments)},
      {{"ncp.cross_entropy", "ncp.head_loss"}, "packed", joined, packed, {{"ahead", int64_t{2}}}},
      {{"ncp.norm_rope"}, "packed", joined, packed, {{"per_head", true}}},
      {{"ncp.attention"}, "packed", joined, packed, {{"window", int64_t{5}}}},
      {{"delta.conv"},
       "packed",
       joined,
       packed,
       {{"output_final_state", true}},
       0,
       1,
       DType::bf16,
       4,
       {{"bias", true}, {"initial_state", true}}},
      {{"ncp.assign"},
       "offset",
       "an expanded square that cancels, or an index held in bf16",
       "Points and 300 codewords lie near 3000.",
       {},
       3000,
       1,
       DType::fp32,
       300},
      {{"ncp.mixture", "ncp.cross_entropy"}, "negative", padded, low, {}, -110},
      {{"ncp.mixture"}, "raw", "a softmax in the released recipe", "raw is on.", {{"raw", true}}},
      {{"ncp.vq_loss"},
       "released",
       "a commitment term that is missing, or has a gradient",
       "The loss is a mean over elements, with a commitment of 0.25.",
       {{"normalization", std::string("element")}, {"commitment", 0.25}}},
      {{"ncp.irc"}, "softmax", "an ignored softmax", "softmax is on.", {{"softmax", true}}},
      {{"ncp.irc", "ncp.crc", "ncp.attn_res", "ncp.swiglu", "delta.gated_norm"},
       "fp32",
       "another activation, or another norm",
       "In fp32 an approximation shows.",
       {},
       0,
       1,
       DType::fp32},
      {{"ncp.rms_norm", "ncp.layer_norm", "delta.gated_norm"},
       "epsilon",
       "ε in the wrong place",
       "The mean square is about ε.",
       {},
       0,
       1e-3},
      {{"ncp.muon"},
       "step",
       "another iteration, scale or momentum",
       "The matrix is 6 by 9.",
       {{"rate", 0.5}},
       0,
       1,
       DType::fp32},
      {{"ncp.adamw"},
       "step",
       "a wrong bias correction or decay",
       "It is the third step.",
       {{"rate", 0.5}, {"step", int64_t{3}}}}};
}

std::optional<Problem> problem_for(const Operation& operation, const Call& call) try {
  return parse(operation, call);
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace

std::vector<const Operation*> with_its_backward(const std::string& op) {
  std::vector<const Operation*> found;
  for (const Operation* operation : operations()) {
    if (operation->name == op || operation->name == op + "_backward") found.push_back(operation);
  }
  return found;
}

std::vector<Vector> ncp_vectors() {
  std::vector<Vector> vectors;
  for (const Design& design : designs()) {
    for (const std::string& op : design.ops) {
      for (const Operation* operation : with_its_backward(op))
        vectors.push_back(vector_of(*operation, design));
    }
  }
  return vectors;
}

Results solve_ncp_precisely(const Calls& calls) {
  for (const Operation* operation : operations()) {
    const OnTape* form = tape_of(*operation);
    if (const auto problem =
            form == nullptr ? std::nullopt : problem_for(*operation, calls.front()))
      return {form->solve(*operation, *problem, *autodiff::precise_tape())};
  }
  throw std::logic_error("no operation on a tape takes these inputs");
}

}  // namespace assay::golden
