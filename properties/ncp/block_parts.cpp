#include <algorithm>

#include "assay/core/random.h"
#include "assay/properties/engine/hard_values.h"
#include "assay/properties/ncp/entries.h"

namespace assay::ncp {
namespace {

// [T, H, c] with a row for each token.
Var by_token(In a, const Var& x, const char* heads = "H") {
  return with_columns(x, a.problem[heads] * a.problem["c"]);
}

// Any points of the unit circle. A kernel that gets tables must not count on their angles.
void fill_tables(Call& call, const Recipe& recipe) {
  if (!call.inputs.contains("cos")) return;
  for (int64_t i = 0; i < call.inputs.at("cos").size(); ++i) {
    const double t = 2 * Random(recipe.seed)["tables"][i].normal();
    call.inputs.at("cos").set(i, (1 - t * t) / (1 + t * t));
    call.inputs.at("sin").set(i, 2 * t / (1 + t * t));
  }
}

Entry norm_rope() {
  Axis head_width = usual_axis("c");
  head_width.multiple_of = 2;
  const Axis pairs{.name = "", .symbol = "p", .follows = [](const Problem& problem) {
                     return std::max<int64_t>(problem["c"] / 2, 1);
                   }};
  const auto table = [](const char* name) {
    return TensorSpec{
        .name = name, .axes = "T p", .has_gradient = false, .when = {{"tables", true}}};
  };
  return {
      with_norm({.name = "norm_rope",
                 .summary = "RMSNorm of Q or K, over all heads or each, and then RoPE",
                 .axes = {head_width, pairs},
                 .tensors = {rows("x", "T H c"),
                             {"weight", "H c", Kind::gain},
                             table("cos"),
                             table("sin"),
                             offsets(),
                             output("out", "T H c")},
                 .options = {flag("per_head"), {"base", {100.0, 500000.0}, 500000.0, 1}},
                 .knobs = {{.name = "tables", .choices = {false, true}, .on_request = true}},
                 .own = {.amend = fill_tables}},
                "weight"),
      [](In a) -> Vars {
        const int64_t heads = a.problem["H"];
        const Var groups = a.options.flag("per_head") ? a["x"] : by_token(a, a["x"]);
        const Var normed =
            by_token(a, rms_normalized(groups, epsilon_of(a))) * by_token(a, gain_of(a, "weight"));
        Tape& tape = normed.tape();
        if (a.options.flag("tables")) {
          return {rotate_by(with_columns(tape.activation(normed), a.problem["c"]), a["cos"],
                            a["sin"], heads)};
        }
        return {tape.rotate(normed, documents_of(a).positions(), heads, a.options.number("base"))};
      }};
}

int64_t mean_keys_seen(const Problem& problem) {
  const int64_t window = problem.settings.integer("window");
  int64_t pairs = 0;
  for (const int64_t length : problem.lengths) {
    const int64_t reach = window == 0 ? length : std::min(window, length);
    pairs += reach * (length - reach) + reach * (reach + 1) / 2;
  }
  return pairs / (problem["T"] + 1) + 1;
}

std::vector<Axis> attention_axes() {
  // Attention takes the square of its tokens, and a plain kernel holds that many scores.
  Axis tokens = usual_axis("T");
  tokens.stretched = {515};
  const auto set_window = [](Settings& knobs, int64_t window, const Domain& domain) {
    const int64_t past = window + 67;
    knobs = knobs.with(
        {{"window", window}, {"lengths", Integers{domain.at_most("tokens", past).value_or(past)}}});
  };
  const Integers groups{1, 2, 4, 3};
  return {tokens,
          {.name = "group",
           .symbol = "g",
           .usual = groups,
           .edges = groups,
           .of_models = {4, 1, 1, 8},
           .on_request = true},
          {.name = "query_heads", .symbol = "G", .role = AxisRole::independent, .factors = "g H"},
          {.name = "", .symbol = "W", .follows = mean_keys_seen},
          {.name = "window",
           .symbol = "",
           .stretched = Integers{4096},
           .prefers = {{"heads", int64_t{1}}, {"head_width", int64_t{2}}, {"group", int64_t{1}}},
           .set = set_window}};
}

Vars attend(In a) {
  const int64_t width = a.problem["c"];
  const int64_t group = a.problem["g"];
  Tape& tape = a["q"].tape();
  // Kernels often store each query head's gradient before they add up those of a group.
  const auto for_each_query_head = [&](const Var& x) {
    if (group == 1) return by_token(a, x);
    Integers shared(x.rows() * group);
    for (int64_t row = 0; row < std::ssize(shared); ++row) shared[row] = row / group;
    return with_columns(tape.activation(take_rows(x, shared)), a.problem["G"] * width);
  };
  return {tape.attend(by_token(a, a["q"], "G"), for_each_query_head(a["k"]),
                      for_each_query_head(a["v"]), a.problem["G"],
                      causal_ranges(documents_of(a).positions(), a.options.integer("window")))};
}

}  // namespace

Entries block_parts() {
  const TensorSpec weight{"weight", "d", Kind::gain};
  const TensorSpec out = output("out", "T d");
  const TensorSpec gate{.name = "gate", .axes = "T d", .kind = Kind::activation, .scale = 2};
  return {
      {with_norm(
           {.name = "rms_norm", .summary = "RMSNorm", .tensors = {rows("x", "T d"), weight, out}},
           "weight"),
       [](In a) -> Vars { return {rms_norm(a["x"], gain_of(a, "weight"), epsilon_of(a))}; }},
      {with_norm({.name = "layer_norm",
                  .summary = "LayerNorm",
                  .tensors = {rows("x", "T d"), weight, {"bias", "d", Kind::weight}, out},
                  .families = {offset_family()}},
                 "weight"),
       [](In a) -> Vars {
         return {layer_norm(a["x"], gain_of(a, "weight"), a["bias"], epsilon_of(a))};
       }},
      norm_rope(),
      {{.name = "swiglu",
        .summary = "SiLU of the gate, times the other half",
        .tensors = {gate, rows("up", "T d"), out}},
       [](In a) -> Vars { return {swiglu(a["gate"], a["up"])}; }},
      {{.name = "attention",
        .summary = "causal attention within a sliding window",
        .axes = attention_axes(),
        .tensors = {rows("q", "T G c"), rows("k", "T H c"), rows("v", "T H c"), offsets(),
                    output("out", "T G c")},
        .options = {{"window", as_values({0, 1, 2, 5, 16, 64}), int64_t{0}}},
        .products = {"T G c W", "T G c W"},
        .intermediates = {"T G W"}},
       attend}};
}

}  // namespace assay::ncp
