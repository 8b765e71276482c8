// Every answer here is worked out from the operation's formula. None comes from the reference.
#include <cmath>
#include <numbers>

#include "assay/golden/ncp/vectors.h"
#include "assay/properties/on_tape.h"

namespace assay::golden {
namespace {

using Numbers = std::map<std::string, std::vector<double>>;

// Logits of 0 and ln 3 give shares of 1/4 and 3/4.
const double kLog3 = std::log(3.0);
constexpr double kLog2 = std::numbers::ln2;

// For the forward and the backward pass together.
struct Derivation {
  const char* op;
  const char* reason;
  std::map<std::string, int64_t> sizes;
  Settings options;
  Numbers given;
  Numbers answers;
  Settings optional{};  // The flags of its optional tensors.
};

Settings span_of_two() { return {{"span", int64_t{2}}}; }

std::vector<Derivation> concept_path() {
  return {{"ncp.pool",
           "The tail of the first document is in no mean.",
           {{"T", 5}, {"M", 2}, {"d", 1}},
           span_of_two(),
           {{"hidden", {1, 3, 50, 4, 6}}, {"cu_seqlens", {0, 3, 5}}, {"d_concepts", {2, 6}}},
           {{"concepts", {2, 5}}, {"d_hidden", {1, 1, 0, 3, 3}}}},
          {"ncp.assign",
           "Three of the four points lie as near to a later codeword.",
           {{"M", 2}, {"d", 2}, {"S", 2}, {"N", 3}, {"w", 1}},
           {},
           {{"concepts", {2, 8, 4, 1}}, {"codebook", {5, 1, 3, 0, 7, 7}}},
           {{"index", {1, 1, 0, 0}}}},
          {"ncp.mixture",
           "A quarter of 4 and three quarters of 8.",
           {{"M", 1}, {"d", 1}, {"S", 1}, {"N", 2}, {"w", 1}},
           {},
           {{"logits", {0, kLog3}}, {"codebook", {4, 8}}, {"d_predicted", {2}}},
           {{"predicted", {7}}, {"d_logits", {-1.5, 1.5}}, {"d_codebook", {0.5, 1.5}}}},
          {"ncp.shift",
           "Each document's first token has no complete concept.",
           {{"T", 5}, {"M", 2}, {"d", 1}},
           span_of_two(),
           {{"predicted", {10, 20}}, {"cu_seqlens", {0, 3, 5}}, {"d_out", {1, 2, 3, 4, 6}}},
           {{"out", {0, 10, 10, 0, 20}}, {"d_predicted", {5, 6}}}},
          {"ncp.inject",
           "Positions 1 and 2 get the first prediction, and 3 and 4 the second.",
           {{"T", 5}, {"M", 2}, {"d", 1}},
           span_of_two(),
           {{"hidden", {1, 2, 3, 4, 5}}, {"predicted", {10, 20}}, {"d_out", {1, 2, 3, 4, 5}}},
           {{"out", {1, 12, 13, 24, 25}}, {"d_hidden", {1, 2, 3, 4, 5}}, {"d_predicted", {5, 9}}}}};
}

std::vector<Derivation> losses() {
  const char* const two_terms = "The two targets have shares of 1/4 and 1/2.";
  return {{"ncp.concept_loss",
           "The squares 1 + 4 + 4 + 9, over two terms and two segments.",
           {{"M", 3}, {"d", 2}},
           {{"segments", int64_t{2}}, {"normalization", std::string("algorithm")}},
           {{"predicted", {1, 2, 3, 4, 9, 9}}, {"concepts", {7, 7, 0, 0, 1, 1}}, {"d_loss", {2}}},
           {{"loss", {4.5}}, {"d_predicted", {1, 2, 2, 3, 0, 0}}}},
          {"ncp.vq_loss",
           "Each point is 1 from its codeword. The commitment adds no gradient.",
           {{"M", 2}, {"d", 2}, {"S", 2}, {"N", 3}, {"w", 1}},
           {{"commitment", 0.25}},
           {{"concepts", {2, 8, 4, 1}},
            {"codebook", {5, 1, 3, 0, 7, 7}},
            {"index", {1, 1, 0, 0}},
            {"d_loss", {2}}},
           {{"loss", {1.25}}, {"d_codebook", {1, -1, 0, -1, -1, 0}}}},
          {"ncp.cross_entropy",
           two_terms,
           {{"T", 3}, {"V", 2}},
           {},
           {{"logits", {0, kLog3, 5, 5, 9, 0}}, {"labels", {0, 0, 1}}, {"d_loss", {2}}},
           {{"loss", {1.5 * kLog2}}, {"d_logits", {-0.75, 0.75, 0.5, -0.5, 0, 0}}}},
          {"ncp.head_loss",
           two_terms,
           {{"T", 3}, {"V", 2}, {"d", 1}},
           {},
           {{"hidden", {1, 0, 2}}, {"weight", {0, kLog3}}, {"labels", {0, 0, 1}}, {"d_loss", {2}}},
           {{"loss", {1.5 * kLog2}},
            {"d_hidden", {0.75 * kLog3, -0.5 * kLog3, 0}},
            {"d_weight", {-0.75, 0.75}}}}};
}

// From 10 up, GELU is the identity to 22 digits. Beside rows of 100, ε is nothing.
std::vector<Derivation> routes() {
  const double turn = 3 * kLog3 / 32;
  return {{"ncp.irc",
           "The weights are 10 and 1 - 20.",
           {{"J", 2}, {"T", 1}, {"d", 1}},
           {},
           {{"states", {3, 10}},
            {"w1", {1, 2}},
            {"w2", {1, 0, 0, -1}},
            {"bias", {0, 1}},
            {"d_out", {1}}},
           {{"out", {-160}},
            {"d_states", {10, -36}},
            {"d_w1", {30, -100}},
            {"d_w2", {30, 60, 100, 200}},
            {"d_bias", {3, 10}}}},
          {"ncp.crc",
           "Two sources normalise to signs, and get half the weight each.",
           {{"J", 2}, {"T", 1}, {"d", 4}},
           {},
           {{"target", {10, 0, 0, 0}},
            {"sources", {100, -100, 100, -100, 100, 100, -100, -100}},
            {"w1", {1, 0, 0, 0, 1, 0, 0, 0}},
            {"w2", {1, 0, 0, 1}},
            {"scale", {2, 2, 2, 2}},
            {"norm_weight", {1, 1, 1, 1}},
            {"norm_bias", {1, 1, 1, 1}},
            {"d_out", {1, 2, 0, 0}}},
           {{"out", {14, 2, 2, 0}},
            {"d_target", {1, 2, 0, 0}},
            {"d_sources", {0.005, 0.01, -0.005, -0.01, -0.005, 0.005, 0, 0}},
            {"d_w1", {-20, 0, 0, 0, 20, 0, 0, 0}},
            {"d_w2", {-20, -20, 20, 20}},
            {"d_scale", {2, 2, 0, 0}},
            {"d_norm_weight", {2, 0, 0, 0}},
            {"d_norm_bias", {2, 4, 0, 0}}}},
          {"ncp.attn_res",
           "The scores are ln 3 apart.",
           {{"J", 2}, {"T", 1}, {"d", 2}},
           {},
           {{"sources", {100, 100, 100, -100}}, {"query", {0, -kLog3 / 2}}, {"d_out", {0, 1}}},
           {{"out", {100, -50}},
            {"d_sources", {turn, 0.25 - turn, turn, 0.75 + turn}},
            {"d_query", {0, 75}}}}};
}

std::vector<Derivation> block_parts() {
  const double c = std::cos(1.0);
  const double s = std::sin(1.0);
  return {
      {"ncp.rms_norm",
       "The root mean square is 500.",
       {{"T", 1}, {"d", 2}},
       {},
       {{"x", {100, 700}}, {"weight", {5, 10}}, {"d_out", {1, 0}}},
       {{"out", {1, 14}}, {"d_x", {4.9 / 500, -0.7 / 500}}, {"d_weight", {0.2, 0}}}},
      {"ncp.layer_norm",
       "The mean is 200, and the spread 100.",
       {{"T", 1}, {"d", 4}},
       {},
       {{"x", {300, 100, 300, 100}},
        {"weight", {1, 2, 3, 4}},
        {"bias", {1, 1, 1, 1}},
        {"d_out", {1, 1, 0, 0}}},
       {{"out", {2, -1, 4, -3}},
        {"d_x", {0.005, 0.01, -0.005, -0.01}},
        {"d_weight", {1, -1, 0, 0}},
        {"d_bias", {1, 1, 0, 0}}}},
      {"ncp.norm_rope",
       "Position 1 turns the pair (1, 2) by one radian.",
       {{"T", 2}, {"H", 1}, {"c", 2}},
       {},
       {{"x", {100, 100, 100, 100}}, {"weight", {1, 2}}, {"d_out", {0, 0, 1, 0}}},
       {{"out", {1, 2, c - 2 * s, s + 2 * c}},
        {"d_x", {0, 0, (c + 2 * s) / 200, -(c + 2 * s) / 200}},
        {"d_weight", {c, -s}}}},
      {"ncp.swiglu",
       "The sigmoids are 3/4 and 1/2.",
       {{"T", 1}, {"d", 2}},
       {},
       {{"gate", {kLog3, 0}}, {"up", {4, 6}}, {"d_out", {1, 1}}},
       {{"out", {3 * kLog3, 0}}, {"d_gate", {3 + 0.75 * kLog3, 3}}, {"d_up", {0.75 * kLog3, 0}}}},
      {"ncp.attention",
       "With a window of 2, the last token does not see the first.",
       {{"T", 3}, {"H", 1}, {"G", 1}, {"c", 1}},
       {{"window", int64_t{2}}},
       {{"q", {0, 1, 1}}, {"k", {0, kLog3, kLog3}}, {"v", {4, 8, 2}}, {"d_out", {0, 2, 0}}},
       {{"out", {4, 7, 5}},
        {"d_q", {0, 1.5 * kLog3, 0}},
        {"d_k", {-1.5, 1.5, 0}},
        {"d_v", {0.5, 1.5, 0}}}}};
}

std::vector<Derivation> optimizers() {
  double s = 1;
  for (int step = 0; step < 5; ++step) s *= 3.4445 - 4.7750 * s * s + 2.0315 * s * s * s * s;
  const double size = 0.5 * 0.2 * std::numbers::sqrt2 * s;
  return {{"ncp.muon",
           "One row has one singular value, which goes five times through the quintic.",
           {{"R", 1}, {"C", 2}},
           {{"rate", 0.5}},
           {{"weight", {1, 2}}, {"gradient", {300, 400}}, {"buffer", {0, 0}}},
           {{"weight", {0.95 - 0.6 * size, 1.9 - 0.8 * size}}, {"buffer", {300, 400}}}},
          {"ncp.adamw",
           "The first step is the rate, against the gradient's sign.",
           {{"R", 1}, {"C", 1}},
           {{"rate", 0.5}, {"step", int64_t{1}}},
           {{"weight", {2}}, {"gradient", {-30}}, {"mean", {0}}, {"square", {0}}},
           {{"weight", {2.4}}, {"mean", {-3}}, {"square", {45}}}}};
}

std::vector<Derivation> layer_parts() {
  const double open = 0.75 * kLog3;
  return {{"delta.conv",
           "Ten times the token before, plus the token itself, plus a half. The state holds 4.",
           {{"T", 3}, {"d", 1}, {"W", 2}, {"N", 1}, {"P", 1}},
           {{"silu", false}, {"output_final_state", true}},
           {{"x", {1, 2, 3}},
            {"weight", {10, 1}},
            {"bias", {0.5}},
            {"initial_state", {4}},
            {"d_out", {1, 2, 3}},
            {"d_final_state", {7}}},
           {{"out", {41.5, 12.5, 23.5}},
            {"final_state", {3}},
            {"d_x", {21, 32, 10}},
            {"d_weight", {12, 14}},
            {"d_bias", {6}},
            {"d_initial_state", {10}}},
           {{"bias", true}, {"initial_state", true}}},
          {"delta.gated_norm",
           "The root mean square is 500, and the sigmoids are 3/4 and 1/2.",
           {{"T", 1}, {"d", 2}},
           {},
           {{"x", {100, 700}}, {"gate", {kLog3, 0}}, {"weight", {5, 10}}, {"d_out", {1, 1}}},
           {{"out", {open, 0}},
            {"d_x", {open * 4.9 / 500, open * -0.7 / 500}},
            {"d_gate", {0.75 + open / 4, 7}},
            {"d_weight", {0.2 * open, 0}}}}};
}

Vector vector_of(const Operation& operation, const Derivation& d) {
  const Problem problem{.call = {}, .sizes = d.sizes};
  Call call{.options = d.options};
  TensorMap answers;
  for (const TensorSpec& spec : operation.tensors) {
    if (!spec.is_present(d.options.with(d.optional)) || spec.kind == Kind::offsets) continue;
    const Shape shape = problem.shape_of(spec.axes);
    if (spec.role != Role::input)
      answers[spec.name] = Tensor(DType::fp64, shape, d.answers.at(spec.name));
    if (spec.role != Role::output)
      call.inputs[spec.name] = Tensor(spec.type_for(DType::fp32), shape, d.given.at(spec.name));
  }
  if (const auto offsets = d.given.find("cu_seqlens"); offsets != d.given.end()) {
    call.inputs["cu_seqlens"] =
        Tensor(DType::int32, {std::ssize(offsets->second)}, offsets->second);
  }
  return {operation.name,
          "hand-formula",
          "another reading of the formula",
          d.reason,
          {parse(operation, call).call},
          {answers}};
}

}  // namespace

std::vector<Vector> ncp_vectors_by_hand() {
  std::vector<Vector> vectors;
  for (const auto& part :
       {concept_path(), losses(), routes(), block_parts(), optimizers(), layer_parts()}) {
    for (const Derivation& derivation : part) {
      for (const Operation* operation : with_its_backward(derivation.op))
        vectors.push_back(vector_of(*operation, derivation));
    }
  }
  return vectors;
}

}  // namespace assay::golden
