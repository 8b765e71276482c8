// Every operation of NCP. docs/ncp-operations.md gives the same table with its formulas.
#include <algorithm>

#include "assay/properties/ncp/operation.h"
#include "assay/reference/ncp/optimizers.h"

namespace assay::ncp {
namespace {

using Table = std::vector<Operation>;
using In = const Arguments&;

std::vector<Value> whole(const Integers& choices) { return {choices.begin(), choices.end()}; }
Option flag(const char* name, bool fallback = false) { return {name, {false, true}, fallback}; }
Option span() { return {.name = "span", .choices = whole({1, 2, 3, 4, 8}), .least = 1}; }
Option ahead() { return {"ahead", whole({0, 1, 2}), int64_t{1}}; }
Option rate() { return {"rate", {0.5, 0.02}}; }
Option decay() { return {"decay", {0.0, 0.1}, 0.1}; }
Output loss() { return {"loss", "", DType::fp32}; }

Option normalization(const std::string& fallback) {
  return {"normalization", {normalization_names().begin(), normalization_names().end()}, fallback};
}

Normalization normalization_of(In a) {
  const std::vector<std::string>& names = normalization_names();
  return static_cast<Normalization>(std::ranges::find(names, a.options.text("normalization")) -
                                    names.begin());
}

// [J, T, d] as J matrices.
Vars unstacked(In a, const char* name) {
  Vars parts;
  const int64_t tokens = a.problem['T'];
  for (int64_t j = 0; j < a.problem['J']; ++j) {
    parts.push_back(rows_of(a[name], {j * tokens, (j + 1) * tokens}));
  }
  return parts;
}

// [T, H, c] with a row for each token.
Var by_token(In a, const Var& x) { return with_columns(x, a.problem['H'] * a.problem['c']); }

Var shifted(In a) { return shift(a["predicted"], a.problem.documents, a.options.integer("span")); }

Vars token_loss(In a, const Var& logits) {
  return {
      cross_entropy(logits, a.integers("labels"), a.problem.documents, a.options.integer("ahead"))
          .mean()};
}

Table concept_path() {
  return {
      {.name = "pool",
       .summary = "the mean of each complete chunk of tokens",
       .inputs = {{"hidden", "Td"}},
       .outputs = {{"concepts", "Md"}},
       .options = {span()},
       .packing = Packing::optional,
       .compute = [](In a) -> Vars {
         return {pool(a["hidden"], a.problem.documents, a.options.integer("span"))};
       },
       .is_linear = true},
      {.name = "assign",
       .summary = "each segment's nearest codeword",
       .inputs = {{"concepts", "Md", Kind::rows, false}, {"codebook", "SNw", Kind::rows, false}},
       .outputs = {{"index", "MS", DType::int32}},
       .families = {"offset", "ties"},
       .judge = JudgeKind::custom,
       .compute = [](In a) -> Vars {
         return {
             a["concepts"].tape().input(tensor_of(assign(a["concepts"], a["codebook"])), false)};
       },
       .products = {"MSNw"}},
      {.name = "mixture",
       .summary = "codewords weighted by logits, or by their softmax",
       .inputs = {{"logits", "MSN", Kind::logits}, {"codebook", "SNw", Kind::matrix}},
       .outputs = {{"predicted", "Md"}},
       .options = {flag("raw")},
       .families = {"offset", "negative", "masked"},
       .compute = [](In a) -> Vars {
         return {mixture(with_columns(a["logits"], a.problem['S'] * a.problem['N']), a["codebook"],
                         a.problem['S'], a.options.flag("raw"))};
       },
       .products = {"MSNw"}},
      {.name = "shift",
       .summary = "for each token, the row of the last complete concept",
       .inputs = {{"predicted", "Md"}},
       .outputs = {{"out", "Td"}},
       .options = {span()},
       .packing = Packing::required,
       .judge = JudgeKind::exact,
       .compute = [](In a) -> Vars { return {shifted(a)}; },
       .is_linear = true},
      {.name = "inject",
       .summary = "token states plus the shifted prediction",
       .inputs = {{"hidden", "Td"}, {"predicted", "Md"}},
       .outputs = {{"out", "Td"}},
       .options = {span()},
       .packing = Packing::optional,
       .compute = [](In a) -> Vars { return {a["hidden"] + shifted(a)}; },
       .is_linear = true}};
}

Table losses() {
  const auto is_packed = [](const Call& call) { return call.inputs.contains("cu_seqlens"); };
  const auto per_segment = [](const Call& call) {
    return call.options.has("normalization") &&
           call.options.at("normalization") == Value(std::string("algorithm"));
  };
  return {{.name = "concept_loss",
           .summary = "the squared distance from each prediction to the next concept",
           .inputs = {{"predicted", "Md"}, {"concepts", "Md", Kind::rows, false}},
           .outputs = {loss()},
           .options = {{"segments", whole({2, 3, 4}), int64_t{1}, 1, per_segment},
                       normalization("equation"),
                       {"span", span().choices, int64_t{1}, 1, is_packed}},
           .packing = Packing::optional,
           .families = {"offset"},
           .compute = [](In a) -> Vars {
             return {concept_loss(a["predicted"], a["concepts"],
                                  a.problem.documents.concepts(a.options.integer("span")),
                                  a.problem['S'], normalization_of(a))
                         .mean()};
           }},
          {.name = "vq_loss",
           .summary = "the squared distance from each segment to its assigned codeword",
           .inputs = {{"concepts", "Md", Kind::rows, false},
                      {"codebook", "SNw"},
                      {"index", "MS", Kind::index, false}},
           .outputs = {loss()},
           .options = {normalization("algorithm"), {"commitment", {0.0, 0.25}, 0.0}},
           .families = {"offset"},
           .compute = [](In a) -> Vars {
             return {vq_loss(a["concepts"], a["codebook"], a.integers("index"), normalization_of(a),
                             a.options.number("commitment"))
                         .mean()};
           }},
          {.name = "cross_entropy",
           .summary = "the mean loss on the label so many places ahead, for NTP and MTP",
           .inputs = {{"logits", "TV", Kind::logits}, {"labels", "T", Kind::labels, false}},
           .outputs = {loss()},
           .options = {ahead()},
           .packing = Packing::optional,
           .families = {"offset", "negative", "ignored", "masked"},
           .compute = [](In a) { return token_loss(a, a["logits"]); }},
          {.name = "head_loss",
           .summary = "the same, fused with the head",
           .inputs = {{"hidden", "Td"},
                      {"weight", "Vd", Kind::matrix},
                      {"labels", "T", Kind::labels, false}},
           .outputs = {loss()},
           .options = {ahead()},
           .packing = Packing::optional,
           .families = {"ignored"},
           .compute = [](In a) { return token_loss(a, linear(a["hidden"], a["weight"])); },
           .products = {"TVd"}}};
}

Table routes() {
  const Input w1{"w1", "Jd", Kind::matrix};
  const Input w2{"w2", "JJ", Kind::matrix};
  return {
      {.name = "irc",
       .summary = "a module's states so far, weighted by the last of them",
       .inputs = {{"states", "JTd"}, w1, w2, {"bias", "J", Kind::matrix}},
       .outputs = {{"out", "Td"}},
       .options = {flag("softmax")},
       .compute = [](In a) -> Vars {
         return {
             irc(unstacked(a, "states"), {a["w1"], a["w2"]}, a["bias"], a.options.flag("softmax"))};
       },
       .products = {"JTd", "JTd"}},
      {.name = "crc",
       .summary = "a state plus a mixture of another module's normalised states",
       .inputs = {{"target", "Td"},
                  {"sources", "JTd"},
                  w1,
                  w2,
                  {"scale", "d", Kind::gain},
                  {"norm_weight", "d", Kind::gain},
                  {"norm_bias", "d", Kind::matrix}},
       .outputs = {{"out", "Td"}},
       .compute = [](In a) -> Vars {
         Vars sources = unstacked(a, "sources");
         for (Var& x : sources)
           x = layer_norm(x, a.gain("norm_weight"), a["norm_bias"], a.epsilon());
         return {a["target"] + crc_update(a["target"], sources, {a["w1"], a["w2"]}, a["scale"])};
       },
       .products = {"JTd", "JTd"},
       .norm_gain = "norm_weight"},
      {.name = "attn_res",
       .summary = "Block AttnRes: attention over depth, with one learned query",
       .inputs = {{"sources", "JTd"}, {"query", "d", Kind::matrix}},
       .outputs = {{"out", "Td"}},
       .compute = [](In a) -> Vars {
         return {attn_res(unstacked(a, "sources"), a["query"], a.epsilon())};
       },
       .products = {"JTd", "JTd"},
       .norm_gain = ""}};
}

Table block_parts() {
  const Input weight{"weight", "d", Kind::gain};
  return {
      {.name = "rms_norm",
       .summary = "RMSNorm",
       .inputs = {{"x", "Td"}, weight},
       .outputs = {{"out", "Td"}},
       .compute = [](In a) -> Vars { return {rms_norm(a["x"], a.gain("weight"), a.epsilon())}; },
       .norm_gain = "weight"},
      {.name = "layer_norm",
       .summary = "LayerNorm",
       .inputs = {{"x", "Td"}, weight, {"bias", "d", Kind::matrix}},
       .outputs = {{"out", "Td"}},
       .families = {"offset"},
       .compute = [](In a) -> Vars {
         return {layer_norm(a["x"], a.gain("weight"), a["bias"], a.epsilon())};
       },
       .norm_gain = "weight"},
      {.name = "norm_rope",
       .summary = "RMSNorm of Q or K, over all heads or each, and then RoPE",
       .inputs = {{"x", "THc"}, {"weight", "Hc", Kind::gain}},
       .outputs = {{"out", "THc"}},
       .options = {flag("per_head"), {"base", {100.0, 500000.0}, 500000.0, 1}},
       .packing = Packing::optional,
       .compute = [](In a) -> Vars {
         Tape& tape = a["x"].tape();
         const Var groups = a.options.flag("per_head") ? a["x"] : by_token(a, a["x"]);
         const Var normed =
             by_token(a, rms_normalized(groups, a.epsilon())) * by_token(a, a.gain("weight"));
         return {tape.rotate(normed, a.problem.documents.positions(), a.problem['H'],
                             a.options.number("base"))};
       },
       .norm_gain = "weight"},
      {.name = "swiglu",
       .summary = "SiLU of the gate, times the other half",
       .inputs = {{"gate", "Td", Kind::logits}, {"up", "Td"}},
       .outputs = {{"out", "Td"}},
       .compute = [](In a) -> Vars { return {swiglu(a["gate"], a["up"])}; }},
      {.name = "attention",
       .summary = "causal attention within a sliding window",
       .inputs = {{"q", "THc"}, {"k", "THc"}, {"v", "THc"}},
       .outputs = {{"out", "THc"}},
       .options = {{"window", whole({0, 1, 2, 5, 16, 64}), int64_t{0}}},
       .packing = Packing::optional,
       .compute = [](In a) -> Vars {
         return {a["q"].tape().attend(
             by_token(a, a["q"]), by_token(a, a["k"]), by_token(a, a["v"]), a.problem['H'],
             causal_ranges(a.problem.documents.positions(), a.options.integer("window")))};
       },
       // W is the mean number of keys that a query sees.
       .products = {"THcW", "THcW"}}};
}

Table optimizers() {
  const Input weight{"weight", "RC", Kind::state, false};
  const Input gradient{"gradient", "RC", Kind::rows, false};
  return {{.name = "muon",
           .summary = "one step of Muon, in place",
           .inputs = {weight, gradient, {"buffer", "RC", Kind::state, false}},
           .outputs = {},
           .options = {rate(),
                       decay(),
                       {"momentum", {0.5, 0.95}, 0.95},
                       flag("nesterov", true),
                       {"update_scale", {1.0, 0.2}, 0.2}},
           .compute = [](In a) -> Vars {
             const Settings& o = a.options;
             const Muon muon{o.number("momentum"), o.number("decay"), o.flag("nesterov"),
                             o.number("update_scale")};
             const auto next =
                 muon.step({a["weight"], a["buffer"]}, a["gradient"], o.number("rate"));
             return {next.weight, next.momentum};
           },
           // Five iterations, of which only the last product has no symmetry to exploit. m is the
           // lesser of R and C.
           .products = std::vector<std::string>(5, "mRC")},
          {.name = "adamw",
           .summary = "one step of AdamW, in place",
           .inputs = {weight,
                      gradient,
                      {"mean", "RC", Kind::state, false},
                      {"square", "RC", Kind::squares, false}},
           .outputs = {},
           .options = {rate(),
                       decay(),
                       {.name = "step", .choices = whole({1, 2, 10, 3000}), .least = 1},
                       {"beta1", {0.5, 0.9}, 0.9},
                       {"beta2", {0.75, 0.95}, 0.95},
                       {"epsilon", {1e-8, 1e-3}, 1e-8}},
           .compute = [](In a) -> Vars {
             const Settings& o = a.options;
             const AdamW adamw{o.number("beta1"), o.number("beta2"), o.number("epsilon"),
                               o.number("decay")};
             const auto next = adamw.step({a["weight"], a["mean"], a["square"]}, a["gradient"],
                                          o.number("rate"), o.integer("step"));
             return {next.weight, next.mean, next.square};
           }}};
}

Operation backward_of(const Operation& forward) {
  Operation backward = forward;
  backward.name += "_backward";
  backward.summary = "the gradients of " + forward.name;
  backward.outputs.clear();
  for (const Input& input : forward.inputs) {
    if (input.has_gradient) backward.outputs.push_back({"d_" + input.name, input.axes});
  }
  const Output& output = forward.outputs.front();
  backward.inputs.push_back({"d_" + output.name, output.axes, Kind::upstream, false});
  backward.judge = JudgeKind::budget;
  backward.products.insert(backward.products.end(), forward.products.begin(),
                           forward.products.end());
  backward.is_backward = true;
  return backward;
}

}  // namespace

const std::vector<Operation>& operations() {
  static const Table all = [] {
    Table table;
    for (const Table& part : {concept_path(), losses(), routes(), block_parts(), optimizers()}) {
      for (Operation operation : part) {
        operation.name = "ncp." + operation.name;
        table.push_back(operation);
        if (std::ranges::any_of(operation.inputs, &Input::has_gradient)) {
          table.push_back(backward_of(operation));
        }
      }
    }
    return table;
  }();
  return all;
}

}  // namespace assay::ncp
