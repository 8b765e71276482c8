#include <cmath>
#include <numbers>

#include "assay/golden/delta/vectors.h"
#include "assay/golden/stream/design.h"
#include "assay/reference/delta/backward.h"

namespace assay::golden {
namespace {

using Numbers = std::vector<double>;

void add_upstream(Random random, TensorMap& inputs) {
  const Tensor& v = inputs.at("v");
  inputs["d_o"] =
      normal(random["o"], v.dtype(), {inputs.at("q").extent(0), v.extent(1), v.extent(2)});
  inputs["d_final_state"] =
      normal(random["state"], DType::fp32, inputs.at("initial_state").shape());
}

std::vector<Design> designs() {
  return {
      {.name = "upstream",
       .fault = "one token's d_o serves for others, or d_final_state is ignored",
       .reason = "every token has its own d_o, and the final state has a gradient"},
      {.name = "zero-upstream",
       .fault = "a chunk with no d_o is skipped, though the state's gradient must pass through it",
       .reason = "d_o is 0 for the first 64 tokens",
       .lengths = {70},
       .beta = {0.05, 0.3},
       .edit = [](TensorMap& inputs) { fill(inputs.at("d_o"), 0, 64, 0); }},
      {.name = "chunk-carry",
       .fault = "the state's gradient, or d_g, is carried wrongly between chunks",
       .reason = "slow decay and small beta keep both alive over a chunk and a tail",
       .lengths = {100},
       .dtype = DType::fp16,
       .gate = {-0.03, 0},
       .beta = {0.01, 0.1}},
      {.name = "head-groups",
       .fault = "d_q or d_k is not summed over a key head's value heads",
       .reason = "four value heads share two distinct key heads",
       .lengths = {5},
       .key_heads = 2,
       .value_heads = 4},
      {.name = "l2norm",
       .fault = "the norm is differentiated as a constant, or the scale is ignored",
       .reason = "the scale is 0.37, and q and k are 0.5 to 8 long",
       .dtype = DType::fp32,
       .length = {0.5, 8},
       .options = {{"l2norm", true}, {"scale", 0.37}}},
      {.name = "updates",
       .fault = "d_g is taken at the wrong update, or d_beta is divided by beta",
       .reason = "3 updates a token, of which the first two have beta 0",
       .lengths = {25},
       .updates = 3,
       .gate = {-0.2, 0},
       .edit = [](TensorMap& inputs) { fill(inputs.at("beta"), 0, 2, 0); }},
      {.name = "packed",
       .fault = "a gradient leaks between sequences, or a short last chunk is not stored",
       .reason = "sequences of 1, 0, 65 and 7 tokens, each with its own states",
       .lengths = {1, 0, 65, 7}},
  };
}

// One token of one head, with K = 2, V = 1, a scale of 1 and d_o = 1.
Vector by_hand(Vector vector, const std::map<std::string, Numbers>& inputs,
               const std::map<std::string, Numbers>& gradients) {
  const auto tensors = [](const std::map<std::string, Numbers>& named, DType dtype) {
    TensorMap result;
    for (const auto& [name, values] : named) {
      Shape shape{1, 1, std::ssize(values)};
      if (name.ends_with("state")) shape.push_back(1);
      if (name.ends_with("beta") || name.ends_with('g')) shape.pop_back();
      result[name] = Tensor(dtype, shape, values);
    }
    return result;
  };
  vector.op = "delta.backward";
  vector.calls.front().inputs = tensors(inputs, DType::fp32);
  vector.calls.front().inputs["d_o"] = Tensor(DType::fp32, {1, 1, 1}, {1});
  vector.calls.front().options.set("scale", 1.0);
  vector.by_hand = {tensors(gradients, DType::fp64)};
  return vector;
}

}  // namespace

std::vector<Vector> backward_vectors() {
  std::vector<Vector> vectors;
  for (const Design& design : designs())
    vectors.push_back(vector_of("delta.backward", design, add_upstream));
  vectors.push_back(by_hand(
      {.name = "hand-one-update",
       .fault = "a term of one update's gradients is missing",
       .reason = "the gate halves the state to S = (1, 5), so e = 3 and the new state is (2.5, 5). "
                 "Its gradient is "
                 "dS = q + d_final_state = (1, 3), so x = 1. Then d_v = beta x, d_beta = x e, d_k "
                 "= beta (dS e - S x), "
                 "and dS - beta k x = (0.5, 3) gives d_g with S, and halved d_initial_state",
       .calls = {{}}},
      {{"q", {1, 1}},
       {"k", {1, 0}},
       {"v", {4}},
       {"beta", {0.5}},
       {"g", {-std::numbers::ln2}},
       {"initial_state", {2, 10}},
       {"d_final_state", {0, 2}}},
      {{"d_q", {2.5, 5}},
       {"d_k", {1, 2}},
       {"d_v", {0.5}},
       {"d_beta", {3}},
       {"d_g", {15.5}},
       {"d_initial_state", {0.25, 1.5}}}));
  vectors.push_back(
      by_hand({.name = "hand-norm",
               .fault = "d_q keeps a part along q, though the norm makes q's length irrelevant",
               .reason = "beta = 0 leaves S = (5, 0), which is the gradient of the normalised q = "
                         "(0.6, 0.8). Less 3 q, and "
                         "over the length 5, that is (0.64, -0.48). d_beta = x e = 0.6 (1 - 5) is "
                         "not 0, though beta is",
               .calls = {{.options = {{"l2norm", true}}}}},
              {{"q", {3, 4}}, {"k", {4, 0}}, {"v", {1}}, {"beta", {0}}, {"initial_state", {5, 0}}},
              {{"d_q", {0.64, -0.48}},
               {"d_k", {0, 0}},
               {"d_v", {0}},
               {"d_beta", {-2.4}},
               {"d_initial_state", {0.6, 0.8}}}));
  return vectors;
}

Results solve_backward_precisely(const Calls& calls) {
  return {delta::backward_precise({calls.at(0).inputs, calls.at(0).options})};
}

}  // namespace assay::golden
